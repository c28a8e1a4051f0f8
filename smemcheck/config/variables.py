"""This module holds environment variables by which smemcheck's processes tell each other what is going on."""

DRY_RUN_VARIABLE = "SMEMCHECK_DRY_RUN"
SANITIZE_VARIABLE = "SMEMCHECK_SANITIZE"
