"""Trains an LSTM on a token stream in order, saving the carried state with the offset."""

import os
import sys

import torch
from torch import nn

BPTT, LANES, VOCAB = 6, 4, 50


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 8)
        self.rnn = nn.LSTM(8, 8)
        self.decode = nn.Linear(8, VOCAB)
        self.decode.weight = self.embed.weight

    def forward(self, tokens, hidden):
        output, hidden = self.rnn(self.embed(tokens), hidden)
        return self.decode(output), tuple(h.detach() for h in hidden)


def main(folder):
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, "lm.pth")
    torch.manual_seed(1111)
    stream = torch.randint(VOCAB, (LANES, BPTT * 10 + 1)).t().contiguous()
    model = LanguageModel()
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01)
    epoch, offset, hidden = 0, 0, None
    if os.path.isfile(path):
        weights, moments, epoch, offset, hidden = torch.load(path)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    while epoch < 3:
        logits, hidden = model(stream[offset : offset + BPTT], hidden)
        targets = stream[offset + 1 : offset + BPTT + 1]
        model.zero_grad()
        nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        optimizer.step()
        offset += BPTT
        if offset == len(stream) - 1:
            epoch, offset, hidden = epoch + 1, 0, None
        if offset % (3 * BPTT) == 0:
            state = (model.state_dict(), optimizer.state_dict(), epoch, offset, hidden)
            torch.save(state, path + "~")
            os.replace(path + "~", path)


if __name__ == "__main__":
    main(sys.argv[1])
