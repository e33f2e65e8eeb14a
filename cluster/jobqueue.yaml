# Copy to ~/.config/dask/jobqueue.yaml and edit. It describes one Slurm job of `--cluster slurm`.
jobqueue:
  slurm:
    cores: 1                  # one worker a core
    memory: 3GiB              # for the whole job
    walltime: "02:00:00"      # a job that reaches it is replaced
    log-directory: slurm-logs
    # queue: normal           # the partition
    # account: my-project
    # interface: ib0          # a network that the login node and the compute nodes share
    # shared-temp-directory: /scratch/me   # for the run's TLS key, if the nodes do not see ~
    # job-script-prologue: ["module load python"]
