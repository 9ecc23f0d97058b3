from examples.train_convnet import train


def test_the_network_learns_from_our_gradient():
    untrained_loss, _ = train(steps=0)
    loss, accuracy = train(steps=150, report=lambda line: None)
    assert untrained_loss > 1 and loss < 0.05 and accuracy > 0.98
