from doe_dask.cli import main

main()
