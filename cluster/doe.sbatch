#!/bin/bash
# Runs the client and scheduler as a job too, so that you can log out:
#   sbatch cluster/doe.sbatch run paper --out runs/paper --workers 40
#SBATCH --job-name=doe
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --output=doe-%j.log
exec doe "$@" --cluster slurm
