from loaders import make_loader

import feedcheck


@feedcheck.parametrize_with_laws("resume", make_loader, options={"json": "required"})
def test_loader(law):
    law.check()
