"""Trains a graph attention network to find the communities of a generated graph from a few labels."""

import torch
from torch.nn.functional import cross_entropy, one_hot

import sparsegg.torch

NODES, CLASSES, HIDDEN, LABELLED = 2000, 4, 16, 200

# S and E are written for every pair of nodes, but only edges are ever computed, forward or backward.
LAYER = """
    Z[i,g] = X[i,f] * W[f,g]
    own[i] = Z[i,g] * a[g]
    other[j] = Z[j,g] * b[g]
    S[i,j] = tanh(own[i] + other[j])
    E[i,j] = where(A[i,j] != 0, exp(4 * S[i,j]), 0)
    z[i] = E[i,j]
    H[i,g] = sum[j](E[i,j] * Z[j,g]) / z[i]
"""

torch.manual_seed(0)
labels = torch.arange(NODES) % CLASSES
features = one_hot(labels) + torch.randn(NODES, CLASSES)
sources = torch.arange(NODES).repeat(8)
anywhere = torch.randint(NODES, sources.shape)
# Seven edges in ten stay in their community.
targets = torch.where(
    torch.rand(sources.shape) < 0.7, anywhere - labels[anywhere] + labels[sources], anywhere
)
edges = torch.stack([sources, targets])
graph = torch.sparse_coo_tensor(edges, torch.ones(len(sources)), (NODES, NODES), check_invariants=True)

layer = sparsegg.torch.function(LAYER, constant={"A": graph})


def weights(inputs: int, outputs: int) -> dict[str, torch.Tensor]:
    shapes = {"W": (inputs, outputs), "a": (outputs,), "b": (outputs,)}
    return {name: (0.3 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}


first, second = weights(CLASSES, HIDDEN), weights(HIDDEN, CLASSES)
optimizer = torch.optim.Adam([*first.values(), *second.values()], lr=0.05)
for epoch in range(1, 41):
    optimizer.zero_grad()
    scores = layer(X=layer(X=features, **first).relu(), **second)
    loss = cross_entropy(scores[:LABELLED], labels[:LABELLED])
    loss.backward()
    optimizer.step()
    if epoch % 10 == 0:
        accuracy = (scores.argmax(1) == labels)[LABELLED:].float().mean()
        print(f"epoch {epoch}: loss {loss.item():.3f}, accuracy on unlabelled nodes {accuracy:.3f}")
