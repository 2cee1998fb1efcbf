"""Fits a CP decomposition to a sparse tensor by alternating least squares."""

import numpy as np

import sparsegg as sg

SIZE, RANK, SWEEPS = 200, 6, 25

# One program per factor gives the two sides of its normal equations. No Khatri-Rao product is stored.
UPDATES = {
    "A": "M[i,r] = T[i,j,k] * B[j,r] * C[k,r];  G[r,s] = B[j,r] * B[j,s] * C[k,r] * C[k,s]",
    "B": "M[j,r] = T[i,j,k] * A[i,r] * C[k,r];  G[r,s] = A[i,r] * A[i,s] * C[k,r] * C[k,s]",
    "C": "M[k,r] = T[i,j,k] * A[i,r] * B[j,r];  G[r,s] = A[i,r] * A[i,s] * B[j,r] * B[j,s]",
}
# Written over every cell, but computed from the stored entries and three small Gram matrices.
ERROR = "e = sqrt(abs(sum[i,j,k]((T[i,j,k] - sum[r](A[i,r] * B[j,r] * C[k,r]))^2)) / sum[i,j,k](T[i,j,k]^2))"

rng = np.random.default_rng(0)
planted = [sg.tensor(rng.random((SIZE, 4)) * (rng.random((SIZE, 4)) < 0.1), "csr") for _ in range(3)]
T = sg.einsum("ir,jr,kr->ijk", *planted, format="csf")
print(T)

factors = {name: rng.random((SIZE, RANK)) for name in UPDATES}
plans = {}
for name, program in UPDATES.items():
    others = {other: factor for other, factor in factors.items() if other != name}
    plans[name] = sg.compile(program, {"T": T, **others}, constant=["T"], calls=SWEEPS)

for sweep in range(1, SWEEPS + 1):
    for name, plan in plans.items():
        sides = plan(**{other: factors[other] for other in plan.inputs})
        factors[name] = sides["M"] @ np.linalg.pinv(sides["G"], hermitian=True)
    if sweep % 5 == 0:
        print(f"sweep {sweep}: relative error {sg.evaluate(ERROR, T=T, **factors):.6f}")
