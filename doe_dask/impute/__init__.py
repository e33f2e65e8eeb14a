"""Multiple imputation of gaps in the inputs."""
