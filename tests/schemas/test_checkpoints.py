import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from vouchline import VouchlineError
from vouchline.schemas.checkpoints import Signer, public_keys, read_checkpoints
from vouchline.schemas.merkle import Tree

FIRST = Signer.new("shop")
TREE = Tree().extend([b"a", b"b"])


def test_the_signature_is_over_the_documented_lines():
    signed = FIRST.checkpoint(1, 4, TREE, 0)
    message = f"vouchline checkpoint 1\nshop\n1\n4\n2\n{TREE.root.hex()}\n1970-01-01T00:00:00.000Z\n".encode()
    assert (
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(FIRST.key)).verify(bytes.fromhex(signed.signature), message)
        is None
    )


@pytest.mark.parametrize("edit", [{"size": 1}, {"root": "0" * 64}, {"partition": 0}, {"app": "other"}, {"at": "then"}])
def test_an_edited_checkpoint_has_a_false_signature(edit):
    assert "false signature" in FIRST.checkpoint(1, 4, TREE, 0).model_copy(update=edit).objection([FIRST.key])


def test_trust_passes_to_successors_and_never_back_or_to_a_stranger():
    third = FIRST.successor().successor()
    assert third.checkpoint(0, 1, TREE, 0).objection([FIRST.key]) is None
    assert "not the one named" in FIRST.checkpoint(0, 1, TREE, 0).objection([third.key])
    stranger = Signer.new("shop")
    claim = third.successions[0].model_copy(update={"successor": stranger.key})
    assert stranger.model_copy(update={"successions": [claim]}).checkpoint(0, 1, TREE, 0).objection([FIRST.key])


def test_a_file_that_lacks_a_partition_is_refused():
    lines = [FIRST.checkpoint(partition, 3, TREE, 0).model_dump_json() for partition in (0, 2)]
    with pytest.raises(VouchlineError, match="kept has no checkpoint of partition 1"):
        read_checkpoints("\r\n\r\n".join(lines), "kept")


def test_a_bad_key_file_is_not_quoted():
    for read in (lambda text: Signer.of(text[:-3], "shop", "f"), lambda text: public_keys(text, "f")):
        with pytest.raises(VouchlineError) as error:
            read(FIRST.model_dump_json())
        assert FIRST.secret not in str(error.value)
