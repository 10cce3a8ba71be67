"""The engine touches nothing outside: what its library imports, exports and keeps in globals."""
import re
import subprocess

from project import BUILD

LIBRARY = BUILD / "engine" / "libibway.a"

ALLOWED = re.compile("|".join([
    r"g_(hash_table|array|ptr_array|byte_array|queue|list|slist|string|tree)_\w+",
    r"g_(malloc0?(_n)?|realloc(_n)?|free|memdup2)",
    r"g_(ascii|utf8|unichar)_\w+", r"g_iconv(_open|_close)?", r"g_(direct|int64|str)_(hash|equal)",
    r"g_(snprintf|strdup(_v?printf)?|strndup|strlcpy|strsplit|strfreev|strchomp|strchug)",
    r"g_str_has_(prefix|suffix)", r"g_strjoin", r"g_assertion_message_expr",
    r"mem(chr|cmp|cpy|move|rchr|set)", r"str(chr|cmp|cspn|len|ncmp|nlen|rchr|spn|str)",
    r"inet_(ntop|pton)", r"__stack_chk_fail", r"_GLOBAL_OFFSET_TABLE_",
]))


def symbols(*flags):
    lines = subprocess.run(["nm", "--format=sysv", *flags, LIBRARY], check=True,
                           capture_output=True, text=True).stdout.splitlines()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if "|" in line]
    assert rows
    return {row[0]: row[-1] for row in rows}


def test_imports_only_memory_strings_and_containers():
    assert [name for name in symbols("--undefined-only") if not ALLOWED.fullmatch(name)] == []


def test_has_no_writable_globals():
    assert [name for name, section in symbols("--defined-only").items()
            if re.match(r"\.t?(bss|data)", section) and ".rel.ro" not in section] == []


def test_exports_only_its_prefix():
    exported = symbols("--defined-only", "--extern-only")
    assert "ibway_resolver_step" in exported
    assert [name for name in exported if not name.startswith("ibway_")] == []
