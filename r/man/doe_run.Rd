\name{doe_run}
\alias{doe_run}
\title{Open a set of scores, or compute one}
\description{
Opens a run folder or an archive of doe-dask. With \code{out}, it first runs a job there. The same
call resumes an interrupted job, and does not repeat a finished one.
}
\usage{
doe_run(run, out = NULL, data_dir = NULL, set = NULL, workers = NULL,
        replace = FALSE)
}
\arguments{
\item{run}{The path or URL of a run folder or an archive. With \code{out}, a job: \code{"latest"}
  for the real scores, \code{"demo"} for a simulated world, or the path of a job file.}
\item{out}{The folder for the job's results.}
\item{data_dir}{A folder that holds the Correlates of War files. Without it they are downloaded.}
\item{set}{Keys of the job to change, as in \code{c("folds=5", "scoring.draws=100")}.}
\item{workers}{The number of processes.}
\item{replace}{Whether to replace results in \code{out} that came from another job.}
}
\value{An object of class \code{doe_run}. The other functions take it, or the path itself.}
\section{The doe command}{
The package calls \code{doe}. It looks on the \env{PATH}, then at the option \code{doedask.doe} and
the environment variable \env{DOE_COMMAND}, and then in the \file{.venv} of the clone from which the
package was installed.
}
\section{Conditions}{
Messages have the class \code{doe_message}, and warnings \code{doe_warning}. Every error is a
\code{doe_error}, and also a \code{doe_input_error} for a mistake in the input, a
\code{doe_run_error} for a failure that may pass, or \code{doe_not_found} if there is no \code{doe}.
}
\references{
Carroll, Robert J. and Brenton Kenkel. 2019. Prediction, Proxies, and Power.
\emph{American Journal of Political Science} 63(3): 577-593.
}
\examples{
run <- doe_run("demo", out = file.path(tempdir(), "demo"), workers = 1)
run
}
