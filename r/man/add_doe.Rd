\name{add_doe}
\alias{add_doe}
\alias{add_strength}
\alias{doe_codebook}
\title{Add DOE scores to dyad-years, or strengths to state-years}
\description{
\code{add_doe} adds the chances that a dispute between A and B would end in A's victory, a stalemate
or B's victory. A is the state in the first key column. \code{add_strength} adds one state's
strength. Both find the usual keys, such as peacesciencer's \code{ccode1}, \code{ccode2},
\code{ccode} and \code{year}. \code{doe_codebook} explains the new columns, and lists the works to
cite.
}
\usage{
add_doe(data, run, directed, lags = NULL, leads = NULL, strength = FALSE,
        capabilities = FALSE, details = FALSE, derived = TRUE, relevant = FALSE,
        initiator_probability = NULL, ccode_a = NULL, ccode_b = NULL,
        year = NULL, codes = NULL, prefix = NULL, data_dir = NULL)

add_strength(data, run, lags = NULL, leads = NULL, capabilities = FALSE,
             ccode = NULL, year = NULL, codes = NULL, prefix = NULL)

doe_codebook(data)
}
\arguments{
\item{data}{A data frame or tibble.}
\item{run}{What \code{\link{doe_run}} gave, or the path of a run folder or an archive.}
\item{directed}{\code{TRUE} if A is the initiator. \code{FALSE} averages over who initiates.}
\item{lags, leads}{Give year t the scores of t - K or t + K, in columns that end in \code{_lagK} or
  \code{_leadK}. Include a lag of 0 for t itself. \code{data} needs no row for those years.}
\item{strength}{Add \code{strength_a}, \code{strength_b}, and their minimum and maximum.}
\item{capabilities}{Add CINC, and for pairs its usual ratios. An archive has none.}
\item{details}{Add the scores' standard errors and the like.}
\item{derived}{Add minima, maxima, gaps and logarithms of the scores.}
\item{relevant}{Add the flag \code{politically_relevant}.}
\item{initiator_probability}{In undirected scores, the chance that A initiates, or the name of a
  column that holds it. By default 0.5.}
\item{ccode_a, ccode_b, ccode, year}{The names of the key columns, if they are not the usual ones.}
\item{codes}{How the keys give the states, if not by the Correlates of War's numbers: \code{"gw"},
  \code{"polity"}, \code{"vdem"}, \code{"iso3"}, \code{"iso-numeric"} or \code{"name"}.}
\item{prefix}{Text to put before each new name.}
\item{data_dir}{A folder with the files that \code{relevant} needs. Without it they are downloaded.}
}
\value{
\code{data}, with its rows, classes, groups, labels and attributes as they were, and new labelled
columns at the end. They are \code{NA} in rows that have no scores, which a message counts by cause.
For the balance of power, use \code{pr_win_a_if_decided}, and cluster on \code{dyad_cluster}. The
attribute \code{doe} holds the keys and the codebook. \code{doe_codebook} gives lines of text.
}
\references{
Carroll, Robert J. and Brenton Kenkel. 2019. Prediction, Proxies, and Power.
\emph{American Journal of Political Science} 63(3): 577-593.
}
\seealso{\code{\link{doe_pool}}, for standard errors that allow for the scores being estimates.}
\examples{
run <- doe_run("demo", out = file.path(tempdir(), "demo"), workers = 1)

dyads <- data.frame(ccode1 = 1, ccode2 = 2:4, year = 1990) |>
  add_doe(run, directed = FALSE, lags = c(0, 5))
dyads[c("ccode2", "pr_win_a_if_decided", "pr_win_a_if_decided_lag5")]
doe_codebook(dyads)

data.frame(ccode = 1:3, year = 1990) |> add_strength(run)
}
