import os
from pathlib import Path
from typing import Annotated

from pydantic import DirectoryPath, Field, FilePath, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

CORES = len(os.sched_getaffinity(0))


class Settings(BaseSettings):
    """Each is a `MICROTOME_*` variable. docs/operations.md says what they do."""

    model_config = SettingsConfigDict(env_prefix="MICROTOME_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("~/.microtome")
    api_key: SecretStr | None = None
    store_url: str | None = None
    backbones_dir: Path | None = None
    import_root: DirectoryPath | None = None
    vocabulary: FilePath | None = None
    preload: Annotated[list[str], NoDecode] = Field(default_factory=list)
    cluster_workers: int = Field(CORES, ge=1)
    model_cache_mb: int = Field(2048, ge=1)
    max_upload_mb: int = Field(50 * 1024, ge=1)
    max_predict_mb: int = Field(64, ge=1)
    max_queued: int = Field(128 * CORES, ge=1)
    catalog_grace_seconds: float = Field(900, gt=0)
    audit_days: float = Field(6 * 366, gt=0)
    cds_clients: FilePath | None = None
    public_url: str | None = Field(None, pattern=r"^https?://\S+$")

    @field_validator("data_dir", "backbones_dir", "import_root")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("preload", mode="before")
    @classmethod
    def _split(cls, refs: object) -> object:
        return refs.replace(",", " ").split() if isinstance(refs, str) else refs

    @property
    def key_file(self) -> Path:
        return self.data_dir / "admin.key"
