"""Trains a small convolutional network with relayspec's gradient alone: no other framework is involved.

The task is to tell the direction of a short stroke, placed anywhere in a noisy 8 by 8 image.
"""

import argparse

import numpy as np

import relayspec as rs

NETWORK = """
def @scores(%images: Tensor[(?, 1, 8, 8), float32],
            %kernel: Tensor[(8, 1, 3, 3), float32], %kernel_bias: Tensor[(8), float32],
            %weight: Tensor[(4, 32), float32], %bias: Tensor[(4), float32]) {
  %0 = nn.relu(nn.bias_add(nn.conv2d(%images, %kernel, padding=[1, 1]), %kernel_bias));
  %1 = nn.max_pool2d(%0, pool_size=[4, 4], strides=[4, 4]);
  nn.bias_add(nn.dense(nn.batch_flatten(%1), %weight), %bias)
}

def @main(%images: Tensor[(?, 1, 8, 8), float32], %labels: Tensor[(?, 4), float32],
          %kernel: Tensor[(8, 1, 3, 3), float32], %kernel_bias: Tensor[(8), float32],
          %weight: Tensor[(4, 32), float32], %bias: Tensor[(4), float32]) {
  %0 = @scores(%images, %kernel, %kernel_bias, %weight, %bias);
  (nn.cross_entropy_with_logits(nn.log_softmax(%0), %labels), argmax(%0, axis=[1]))
}
"""

SHAPES = {"kernel": (8, 1, 3, 3), "kernel_bias": (8,), "weight": (4, 32), "bias": (4,)}
DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


def draw_batch(random, count):
    images = random.normal(0, 0.1, (count, 1, 8, 8)).astype("float32")
    labels, centres = random.integers(4, size=count), random.integers(1, 7, (count, 2))
    for step in (-1, 0, 1):
        rows, columns = (centres + step * DIRECTIONS[labels]).T
        images[np.arange(count), 0, rows, columns] += 1
    return images, np.eye(4, dtype="float32")[labels]


def train(steps, seed=0, report=print):
    """Gradient descent with momentum. Gives the loss and the accuracy on fresh images."""
    random, network = np.random.default_rng(seed), rs.parse(NETWORK)
    # The predicted classes are integers, so only the loss is differentiated.
    gradient = rs.transform(rs.gradient(network, wrt=list(SHAPES)), "pe,dce,simplify")
    parameters = [random.normal(0, 0.3, shape).astype("float32") for shape in SHAPES.values()]
    velocities = [np.zeros_like(each) for each in parameters]
    for step in range(steps):
        (loss, _), gradients = rs.run(gradient, *draw_batch(random, 32), *parameters)
        velocities = [
            0.9 * velocity - 0.05 * each for velocity, each in zip(velocities, gradients, strict=True)
        ]
        parameters = [each + velocity for each, velocity in zip(parameters, velocities, strict=True)]
        if step % 25 == 0:
            report(f"step {step:4}  loss {loss:.4f}")
    images, labels = draw_batch(random, 1000)
    loss, predicted = rs.run(network, images, labels, *parameters)
    return float(loss), float(np.mean(predicted == labels.argmax(1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    loss, accuracy = train(options.steps, options.seed)
    print(f"on 1,000 fresh images: loss {loss:.4f}, accuracy {accuracy:.1%}")
