from robust_control.balls.divergences import KL, Burg, Hellinger, NeymanChiSquared, PearsonChiSquared
from robust_control.balls.rectangular import SRectangular
from robust_control.balls.transport import BoundedLipschitz, Prokhorov, TotalVariation, Wasserstein
from robust_control.errors import *
