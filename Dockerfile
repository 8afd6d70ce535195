FROM python:3.11-slim-bookworm AS build
# `cpu`, or one of PyTorch's CUDA builds, such as `cu130`.
ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/microtome/bin:$PATH
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/microtome \
    && pip install --index-url https://download.pytorch.org/whl/$TORCH $(grep -E '^torch(vision)?==' constraints.txt)
COPY . .
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /srv/data microtome \
    && install --directory --owner microtome --mode 0700 /srv/data /srv/store /srv/cluster-tls
COPY --from=build /opt/microtome /opt/microtome
ENV PATH=/opt/microtome/bin:$PATH
ENV MICROTOME_HOST=0.0.0.0 MICROTOME_DATA_DIR=/srv/data
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=60s CMD ["python", "-c", "import httpx, os; httpx.get(('https' if os.getenv('MICROTOME_TLS_CERT') else 'http') + '://127.0.0.1:8000/readyz', verify=False, trust_env=False).raise_for_status()"]
ENTRYPOINT ["microtome"]
CMD ["serve"]
