"""The works that each data set's publisher asks its users to cite, one a line."""

NMC = (
    'Singer, J. David, Stuart Bremer and John Stuckey. 1972. "Capability Distribution, '
    'Uncertainty, and Major Power War, 1820-1965." In Peace, War, and Numbers, ed. Bruce Russett. '
    "Beverly Hills: Sage, 19-48.\n"
    'Singer, J. David. 1987. "Reconstructing the Correlates of War Dataset on Material '
    'Capabilities of States, 1816-1985." International Interactions 14: 115-132.'
)
MID_4 = (
    "Palmer, Glenn, Vito D'Orazio, Michael Kenwick and Matthew Lane. 2015. "
    '"The MID4 Dataset, 2002-2010: Procedures, Coding Rules and Description." '
    "Conflict Management and Peace Science 32(2): 222-242."
)
MID_5 = (
    "Palmer, Glenn, Roseanne W. McManus, Vito D'Orazio, Michael R. Kenwick, Mikaela Karstens, "
    "Chase Bloch, Nick Dietrich, Kayla Kahn, Kellan Ritter and Michael J. Soules. 2022. "
    '"The MID5 Dataset, 2011-2014: Procedures, Coding Rules, and Description." '
    "Conflict Management and Peace Science 39(4): 470-482."
)
GML = (
    "Gibler, Douglas M., Steven V. Miller and Erin K. Little. 2016. "
    '"An Analysis of the Militarized Interstate Dispute (MID) Dataset, 1816-2001." '
    "International Studies Quarterly 60(4): 719-730."
)
CONTIGUITY = (
    "Stinnett, Douglas M., Jaroslav Tir, Philip Schafer, Paul F. Diehl and Charles Gochman. 2002. "
    '"The Correlates of War Project Direct Contiguity Data, Version 3." '
    "Conflict Management and Peace Science 19(2): 58-66."
)
STATE_SYSTEM_2016 = (
    'Correlates of War Project. 2017. "State System Membership List, v2016." '
    "https://correlatesofwar.org"
)
STATE_SYSTEM_2024 = (
    'Correlates of War Project. 2025. "State System Membership, v2024." https://correlatesofwar.org'
)
ATOP = (
    "Leeds, Brett Ashley, Jeffrey M. Ritter, Sara McLaughlin Mitchell and Andrew G. Long. 2002. "
    '"Alliance Treaty Obligations and Provisions, 1815-1944." '
    "International Interactions 28: 237-260."
)
SURPLUS = (
    "Anders, Therese, Christopher J. Fariss and Jonathan N. Markowitz. 2020. "
    '"Bread Before Guns or Butter: Introducing Surplus Domestic Product (SDP)." '
    "International Studies Quarterly 64(2): 392-405."
)
PEACESCIENCER = (
    'Miller, Steven V. 2022. "peacesciencer: An R Package for Quantitative Peace Science '
    'Research." Conflict Management and Peace Science 39(6): 755-779.'
)
