"""Check lists of flags with the real argument parsers. Nothing is started.

Standard input maps a program (sglang, sglang-router, smg or vllm) to its lists:

    {"sglang": [["--max-queued-requests", "8"]], "smg": [["--queue-size", "0"]]}

Exit codes: 0 all accepted, 1 some refused or a program is not installed, 2 bad input.
"""

import contextlib
import importlib
import io
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import rig

PYTHONS = {
    "sglang": rig.PYTHON,
    **dict.fromkeys(rig.ROUTER_MODULES, rig.PYTHON),
    "vllm": rig.RIG_DIR / "vllm/bin/python",
}
VERDICTS = "verdicts: "


def _parse_sglang(flags: list[str]) -> None:
    from sglang.srt.server_args import prepare_server_args

    args = prepare_server_args([*rig.SERVER_FLAGS, *flags])
    # These find flags that are each well formed but do not go together.
    args.resolve_once()
    args.check_server_args()


def _parse_router(package: str, flags: list[str]) -> None:
    launcher = importlib.import_module(rig.ROUTER_MODULES[package])
    args = launcher.parse_router_args(flags)
    args._validate_router_args()
    launcher.Router.from_args(args)


def _parse_vllm(flags: list[str]) -> None:
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = make_arg_parser(FlexibleArgumentParser())
    validate_parsed_serve_args(parser.parse_args([str(rig.MODEL_DIR), *flags]))


def _refusal(program: str, flags: list[str]) -> str | None:
    """Why the program refuses the flags, or None. Runs in the program's own Python."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            if program == "sglang":
                _parse_sglang(flags)
            elif program == "vllm":
                _parse_vllm(flags)
            else:
                _parse_router(program, flags)
    except SystemExit:
        return said.getvalue().strip().rpartition("\n")[2] or "the program exits at once"
    except Exception as error:  # noqa: BLE001 (refusals come as many types of exception)
        return f"{type(error).__name__}: {error}"
    return None


def refusals(program: str, lists: list[list[str]]) -> list[str | None]:
    """For each list, why the program refuses it, or None."""
    if not PYTHONS[program].exists():
        return [f"{program} is not installed"] * len(lists)
    done = subprocess.run(
        [PYTHONS[program], Path(__file__).resolve(), "--inside", program],
        input=json.dumps(lists),
        capture_output=True,
        check=False,
        text=True,
        env=rig.environment({"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}),
        cwd=rig.RIG_DIR,
        timeout=rig.START_TIMEOUT_S,
    )
    _, found, verdicts = done.stdout.rpartition(VERDICTS)
    if not found:
        return [f"the parser could not run: {done.stderr[-500:]}"] * len(lists)
    return list(json.loads(verdicts.partition("\n")[0]))


def _well_formed(document: Any) -> bool:
    return isinstance(document, dict) and all(
        program in PYTHONS
        and isinstance(lists, list)
        and all(isinstance(fs, list) and all(isinstance(f, str) for f in fs) for fs in lists)
        for program, lists in document.items()
    )


def main() -> int:
    if sys.argv[1:2] == ["--inside"]:
        import no_kernels

        no_kernels.install()
        print(VERDICTS + json.dumps([_refusal(sys.argv[2], f) for f in json.load(sys.stdin)]))
        return 0

    document = None
    if len(sys.argv) == 1:
        with contextlib.suppress(ValueError):
            document = json.load(sys.stdin)
    if document is None or not _well_formed(document) or not any(document.values()):
        print(__doc__, file=sys.stderr)
        return 2
    passed = failed = 0
    for program, lists in document.items():
        for flags, refusal in zip(lists, refusals(program, lists), strict=True):
            line = " ".join([program, *flags])
            print(f"FAIL {line}: {refusal}" if refusal else f"ok   {line}")
            passed, failed = passed + (not refusal), failed + bool(refusal)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
