"""Networks as Relay text, with every weight a parameter of @main, as TVM prints an imported model."""


class Network:
    def __init__(self, shape):
        self.parameters, self.lines = [f"%data: Tensor[{shape}, float32]"], []

    def weight(self, *shape):
        name = f"%w{len(self.parameters)}"
        self.parameters.append(f"{name}: Tensor[({', '.join(map(str, shape))}), float32]")
        return name

    def let(self, value):
        self.lines.append(f"  let %v{len(self.lines)} = {value};\n")
        return f"%v{len(self.lines) - 1}"

    def convolution(self, x, inputs, outputs, kernel, stride=1, groups=1):
        """With its batch norm."""
        weight, pad = self.weight(outputs, inputs // groups, kernel, kernel), kernel // 2
        attributes = f"strides=[{stride}, {stride}], padding=[{pad}, {pad}], groups={groups}"
        y = self.let(f"nn.conv2d({x}, {weight}, {attributes})")
        vectors = ", ".join(self.weight(outputs) for _ in range(4))
        return self.let(f"nn.batch_norm({y}, {vectors}, epsilon=0.001).0")

    def dense(self, x, inputs, outputs):
        return self.let(f"nn.dense({x}, {self.weight(outputs, inputs)}) + {self.weight(outputs)}")

    def classify(self, x, channels):
        pooled = self.let(f"nn.batch_flatten(nn.global_avg_pool2d({x}))")
        return self.text(f"nn.softmax({self.dense(pooled, channels, 10)}, axis=1)")

    def text(self, result):
        return f"def @main({', '.join(self.parameters)}) {{\n{''.join(self.lines)}  {result}\n}}\n"


def resnet(width=64, size=224):
    """ResNet-18."""
    net = Network((1, 3, size, size))
    x = net.let(f"nn.relu({net.convolution('%data', 3, width, 7, 2)})")
    x, channels = net.let(f"nn.max_pool2d({x}, pool_size=[3, 3], strides=[2, 2], padding=[1, 1])"), width
    for outputs in (width * factor for factor in (1, 1, 2, 2, 4, 4, 8, 8)):
        stride = outputs // channels
        y = net.let(f"nn.relu({net.convolution(x, channels, outputs, 3, stride)})")
        y = net.convolution(y, outputs, outputs, 3)
        shortcut = x if stride == 1 else net.convolution(x, channels, outputs, 1, stride)
        x, channels = net.let(f"nn.relu({y} + {shortcut})"), outputs
    return net.classify(x, channels)


def mobilenet(width=8, size=16):
    net = Network((1, 3, size, size))
    x, channels = net.convolution("%data", 3, width, 3), width
    for outputs in (width, 2 * width, 2 * width, 4 * width):
        y = net.convolution(x, channels, channels, 3, outputs // channels, groups=channels)
        y = net.let(f"clip({y}, a_min=0f, a_max=6f)")
        x, channels = (
            net.let(f"clip({net.convolution(y, channels, outputs, 1)}, a_min=0f, a_max=6f)"),
            outputs,
        )
    return net.classify(x, channels)


def transformer(width=16, length=6, layers=2):
    net, x = Network((length, width)), "%data"

    def normalised(value):
        return net.let(f"nn.layer_norm({value}, {net.weight(width)}, {net.weight(width)}, axis=1)")

    for _ in range(layers):
        query, key, value = (net.dense(x, width, width) for _ in range(3))
        scores = net.let(f"nn.softmax(nn.dense({query}, {key}) * {width**-0.5}f, axis=1)")
        x = normalised(f"{x} + {net.dense(net.let(f'nn.matmul({scores}, {value})'), width, width)}")
        hidden = net.dense(x, width, 2 * width)
        gelu = net.let(f"{hidden} * 0.5f * (1f + erf({hidden} * 0.70710677f))")
        x = normalised(f"{x} + {net.dense(gelu, 2 * width, width)}")
    return net.text(x)


def perceptron(width=32, layers=4):
    net, x = Network((2, width)), "%data"
    for activation in ("tanh({})", "sigmoid({})", "nn.leaky_relu({}, alpha=0.1)", "nn.relu({})")[:layers]:
        x = net.let(activation.format(net.dense(x, width, width)))
    return net.text(f"mean(nn.log_softmax({x}, axis=1), axis=[0])")
