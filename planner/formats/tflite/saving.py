"""A changed model as a file, with all that its source keeps outside the flatbuffer."""

import io
import zipfile
import zlib

from ir.limits import MAX_TEXT_BYTES, check_limit
from planner.formats.tflite.file import TfliteFile
from planner.formats.tflite.flatbuffer import CorruptError, Table, encode


def file_bytes(model: Table, source: TfliteFile) -> bytes:
    data = encode(_self_contained(model, source), None if source.is_known else source.data)
    return _with_archive(data, source)


def has_outside_data(model: Table) -> bool:
    """Whether weights or options follow the flatbuffer. TFLM takes such weights for activations."""
    operators = (operator for each in model.subgraphs for operator in each.operators)
    offsets = (each.large_custom_options_offset for each in operators)
    return max([0, *offsets, *(each.offset for each in model.buffers)]) > 1


def _with_archive(data: bytes, source: TfliteFile) -> bytes:
    """TensorFlow Lite's metadata tools append files, such as labels, as a zip archive."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(source.data))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return data
    entries, result = archive.infolist(), io.BytesIO(data)
    check_limit("the size of the attached files", sum(e.file_size for e in entries), MAX_TEXT_BYTES)
    result.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(result, "w") as copy:
            for entry in entries:
                copy.writestr(entry, archive.read(entry))
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, OSError) as error:
        raise CorruptError(f"its attached files can't be read ({error})") from None
    return result.getvalue()


def _self_contained(model: Table, source: TfliteFile) -> Table:
    """With what followed the flatbuffer moved into it, which is also where TFLM looks."""

    def buffer(table: Table) -> Table:
        if table.offset <= 1:
            return table
        return Table("Buffer", data=source.outside_bytes(table.offset, table.size))

    def operator(table: Table) -> Table:
        start, nbytes = table.large_custom_options_offset, table.large_custom_options_size
        if start <= 1:
            return table
        return table.changed(
            custom_options=source.outside_bytes(start, nbytes),
            large_custom_options_offset=None,
            large_custom_options_size=None,
        )

    subgraphs = [
        each.changed(operators=list(map(operator, each.operators))) for each in model.subgraphs
    ]
    return model.changed(buffers=list(map(buffer, model.buffers)), subgraphs=subgraphs)
