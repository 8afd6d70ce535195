"""Other protocols, each a translation onto the one predictor."""
