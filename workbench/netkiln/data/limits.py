"""The stated limits on data. docs/guide/data.md lists them."""

from netkiln.devices.host import memory
from netkiln.errors import TooLargeError

MAX_ABSENT_STEPS = 1_000_000  # of a series' grid, that have no row
MAX_ARCHIVE_FILES = 2_000_000
MAX_CATEGORIES = 1_000  # in one input column, if each gets a feature
MAX_CHANNELS = 256  # of the images that a network gets
MAX_CLASSES = 10_000
MAX_COLUMNS = 20_000
MAX_FILE_BYTES = 2_000_000_000  # of a file that is read whole, once unpacked
MAX_IMAGE_SIDE = 2_048  # of the images that a network gets
MAX_FILE_PIXELS = 150_000_000  # of one image file
MAX_INDEXED_CATEGORIES = 2_000_000  # in one input column of an embedding
MAX_MASK_CLASSES = 256
MAX_SOUND_BANDS = 256
MAX_SOUND_RATE = 1_000_000  # samples a second
MAX_SOUND_SECONDS = 600
MAX_TERMS = 10_000  # in a column's bag of words
MAX_TOKENS = 8_192  # of a text, for a pretrained network


def memory_allowance() -> int:
    """The most bytes that one table or array may take: half of this computer's memory."""
    return memory() // 2


def unpacking_allowance(packed: int) -> int:
    """The most bytes that an archive of `packed` bytes may unpack to: 100 times as many, from 1 GB to 100 GB."""
    return min(max(100 * packed, 10**9), 10**11)


def check_fits(size: int, what: str, way_out: str) -> None:
    if size > memory_allowance():
        raise TooLargeError(
            f"{what} would take {size / 1e9:,.1f} GB, but the limit is half of this computer's memory, "
            f"{memory_allowance() / 1e9:,.1f} GB. {way_out}"
        )
