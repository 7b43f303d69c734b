"""A folder of results as one file, for machines that keep nothing between commands."""

import tarfile
from pathlib import Path, PurePosixPath


def pack(folder: Path) -> Path:
    """Writes FOLDER.tar.gz, which is whole or as it was whenever this is killed."""
    archive = folder.with_name(f"{folder.name}.tar.gz")
    partial = archive.with_suffix(".part")
    with tarfile.open(partial, "w:gz") as tar:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                tar.add(path, path.relative_to(folder).as_posix())
    return partial.replace(archive)


def unpack(archive: Path, folder: Path) -> None:
    """Raises ValueError unless `archive` is one that `pack` wrote."""
    try:
        with tarfile.open(archive) as tar:
            files = {m.name: file.read() for m in tar if (file := tar.extractfile(m))}
    except (OSError, EOFError, KeyError, tarfile.TarError) as error:
        raise ValueError(f"cannot read {archive}: {error}") from None
    paths = map(PurePosixPath, files)
    if "machine.json" not in files or any(p.is_absolute() or ".." in p.parts for p in paths):
        raise ValueError(f"{archive} is not an archive of the kit's results")
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
