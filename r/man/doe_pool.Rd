\name{doe_pool}
\alias{doe_pool}
\title{Carry the scores' uncertainty into a model's standard errors}
\description{
Fits your model to the scores, refits it on each of their draws, and adds the variance of the refits
to the model's own. All the years of a row come from the same draw. Tests and intervals use Student's
t with Satterthwaite's degrees of freedom, since a spread from few draws is itself uncertain.
It warns if one draw gives over half of a variance that adds more than a tenth to a term's error.
}
\usage{
doe_pool(data, run, fit, vcov = stats::vcov, coef = stats::coef, draws = NULL,
         fixed = NULL, ccode_a = NULL, ccode_b = NULL, ccode = NULL,
         year = NULL, codes = NULL, initiator_probability = NULL)
}
\arguments{
\item{data}{A data frame with scores or strengths, and their keys. It may have been filtered,
  sorted, renamed, extended or saved since they were added.}
\item{run}{The run or archive that they came from.}
\item{fit}{A function that takes such a data frame and gives a fitted model. It must take every
  variable from its argument.}
\item{vcov, coef}{Functions of that model, for its variance matrix and its named coefficients.
  Asking for clusters and getting none, as from a cluster that is \code{NULL}, is an error.}
\item{draws}{Use only the first so many.}
\item{fixed}{The names of columns that you declare not to be made from the scores.}
\item{ccode_a, ccode_b, ccode, year, codes, initiator_probability}{As in \code{\link{add_doe}}.
  They are needed only if they were there, and \code{data} has lost its attribute \code{doe}.}
}
\section{Columns made from the scores}{
Scores are known by their values. They are drawn even if renamed, rounded or rescaled, and so is the
difference or absolute difference of two years or two sides. Compute anything else from them inside
\code{fit} or its formula.

Any other column that came after the scores stops the function with a \code{doe_undrawn_error} if the
model uses it, unless it is the outcome, rises or falls with an earlier column or with the sum,
difference, product, ratio, minimum or maximum of two, or is named in \code{fixed}. So does an earlier column or an outcome that is a simple function of the
scores. Without the attribute \code{doe}, the earlier columns are those to the left of the scores.
An earlier column that you overwrite still counts as earlier, so read the printed list of those held
fixed.
}
\value{
An object of class \code{doe_pooled}, with methods for \code{print}, \code{summary}, \code{coef},
\code{vcov}, \code{confint} and \code{nobs}, and for broom's \code{tidy} and \code{glance}, which modelsummary
uses. \code{tidy} also gives the error's two parts, \code{se_plain} and \code{se_draws}. The elements
\code{model}, \code{refits} and \code{drawn} are the model of the undrawn scores, the coefficients in
each draw, and the names of the drawn columns.
}
\references{
Carroll, Robert J. and Brenton Kenkel. 2019. Prediction, Proxies, and Power.
\emph{American Journal of Political Science} 63(3): 577-593.
}
\examples{
run <- doe_run("demo", out = file.path(tempdir(), "demo"), workers = 1)
dyads <- expand.grid(ccode1 = 1:10, ccode2 = 11:20, year = 1990:1999)
dyads$onset <- rbinom(nrow(dyads), 1, 0.2)

dyads |>
  add_doe(run, directed = FALSE) |>
  doe_pool(run, function(d) glm(onset ~ pr_win_max_if_decided, binomial, d))
}
