"""A JAX loop on Grain and Orbax, which survives a kill at any moment.

    feedcheck certify job --set 'result=final.npy' -- python grain_orbax_job.py {folder}

feedcheck cannot watch a JAX step, so the loop logs the records of each step itself.
"""

import sys
from pathlib import Path
from typing import Any

import grain
import jax
import numpy as np
import orbax.checkpoint as ocp

import feedcheck

RECORDS, BATCH_SIZE, EPOCHS, SAVE_EVERY = 16, 4, 2, 3


def load_record(index: int) -> dict[str, Any]:
    features = np.random.default_rng(index).normal(size=3).astype(np.float32)
    return {"id": index, "x": features, "y": features.sum()}


def update(weights: Any, x: Any, y: Any) -> tuple[Any, Any]:
    loss, gradient = jax.value_and_grad(lambda w: ((x @ w - y) ** 2).mean())(weights)
    return weights - 0.1 * gradient, loss


def train(folder: Path) -> None:
    dataset = grain.MapDataset.range(RECORDS).shuffle(seed=0).repeat(EPOCHS).map(load_record)
    batches = iter(dataset.batch(BATCH_SIZE).to_iter_dataset())
    weights, done, compiled = jax.numpy.zeros(3), 0, jax.jit(update)
    with ocp.CheckpointManager(folder / "checkpoints") as manager:
        if (latest := manager.latest_step()) is not None:
            wanted = ocp.args.Composite(
                model=ocp.args.StandardRestore({"weights": weights}),
                data=grain.checkpoint.CheckpointRestore(batches),
            )
            weights, done = manager.restore(latest, args=wanted).model["weights"], latest
        for step, batch in enumerate(batches, done):
            updated, loss = compiled(weights, batch["x"], batch["y"])
            feedcheck.log(batch["id"], step, epoch=step * BATCH_SIZE // RECORDS, state=loss)
            weights = updated
            if (step + 1) % SAVE_EVERY == 0:
                # The iterator's position goes into the same checkpoint as the weights.
                saved = ocp.args.Composite(
                    model=ocp.args.StandardSave({"weights": weights}),
                    data=grain.checkpoint.CheckpointSave(batches),
                )
                manager.save(step + 1, args=saved)
    np.save(folder / "final.npy", weights)


if __name__ == "__main__":
    train(Path(sys.argv[1]).resolve())
