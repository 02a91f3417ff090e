"""The import record, and a template's imports being those of a fresh start."""

import json

import pytest

# A library that notes where, and under which setting, it was imported.
LIBRARY = """
    import os
    pid = os.getpid()
    setting = os.environ.get("SETTING")
    os.environ.setdefault("SET_BY_LIBRARY", "yes")
"""
SITE = {f"{name}.py": LIBRARY for name in ("early", "late", "in_enter", "in_call")}
EVALUATE = """
import os, stoker, sys
@stoker.function()
def handler(code):
    return eval(code, globals())
"""


def test_the_record_has_the_images_modules_whenever_they_are_imported(sandbox):
    source = """
        import decimal, early, helper, stoker

        @stoker.cls()
        class handler:
            @stoker.enter()
            def load(self):
                import in_enter

            @stoker.method()
            def pids(self):
                import in_call, in_enter
                return [module.pid for module in (early, in_enter, in_call, helper)]
    """
    box = sandbox(source, site=SITE, files={"helper.py": LIBRARY})
    fresh = box.learn()
    assert box.recorded() == ["decimal", "early", "in_enter"]
    template = box.template()
    assert template.modules == 2

    child = template.fork().serve()
    assert child.call() == [template.pid, template.pid, child.pid, child.pid]
    child.expect("learned")
    assert template.prepare() == {"type": "prepared", "modules": 3}
    child = template.fork().serve()
    assert child.call() == [template.pid, template.pid, template.pid, child.pid]

    # Neither has anything to add, so neither says `learned`.
    fresh.call()
    for replica in (child, fresh):
        replica.stop()
        assert replica.channel.recv(100) == b""


def test_the_children_of_a_snapshot_report_its_imports_until_the_template_has_read_them(sandbox):
    box = sandbox("import early" + EVALUATE, site=SITE)
    template = box.template(snapshot=True)
    template.fork().serve().expect("learned")
    assert box.recorded() == ["early"]
    template.prepare(snapshot=True)
    box.record.unlink()
    assert template.fork().serve().stop() == 0
    assert not box.record.exists()


def test_replicas_that_learn_at_once_lose_nothing(sandbox):
    box = sandbox(EVALUATE, site=SITE)
    replicas = [box.fresh() for _ in SITE]
    for replica, file in zip(replicas, SITE, strict=True):
        replica.connect().request("POST", "/", json.dumps({"code": f"__import__('{file[:-3]}').pid"}))
    for replica in replicas:
        replica.stop()
    assert {file[:-3] for file in SITE} <= set(box.recorded())


@pytest.mark.parametrize("damage", ["", "[]", '{"imports": [7]}'])
def test_a_damaged_record_is_learned_again(sandbox, damage):
    box = sandbox("import early" + EVALUATE, site=SITE)
    box.record.write_text(damage)
    box.template().fork().serve().expect("learned")
    assert box.recorded() == ["early"]


def test_a_record_that_cannot_be_written_does_not_stop_the_replica(sandbox, tmp_path):
    replica = sandbox(EVALUATE, env={"STOKER_IMPORT_RECORD": str(tmp_path / "absent/record")}).fresh()
    assert replica.call(code="1") == 1
    assert replica.stop() == 0
    assert "cannot save the import record" in replica.log()


def test_a_module_that_fails_in_the_template_is_left_to_the_replica(sandbox):
    site = {
        "picky/__init__.py": "import picky.part, sys\nsys.prepared_by_user\nvalue = picky.part.value",
        "picky/part.py": "value = 7",
        **SITE,
    }
    box = sandbox("import sys\nsys.prepared_by_user = True\nimport picky.part, late" + EVALUATE, site=site)
    box.learn()
    template = box.template()
    assert template.fork().serve().call(code="[picky.value, late.pid]") == [7, template.pid]
    assert "each replica will import picky itself" in template.log()


@pytest.mark.parametrize("snapshot", [False, True])
def test_each_import_sees_the_variables_that_it_would_in_a_fresh_start(sandbox, snapshot):
    source = "import os, early\nos.environ['SETTING'] += '+user'\nimport late\ndel os.environ['SETTING']\n"
    box = sandbox(source + EVALUATE, site=SITE, env={"SETTING": "spec"})
    fresh = box.learn()
    template = box.template(snapshot)
    child = template.fork().serve()
    assert child.call(code="[early.setting, late.setting, late.pid]") == ["spec", "spec+user", template.pid]
    everything = "{**os.environ, 'TMPDIR': None}, sys.path"
    assert child.call(code=everything) == fresh.call(code=everything)


def test_a_variable_that_differs_at_each_start_keeps_later_imports_out_of_the_template(sandbox):
    source = "import os, early\nos.environ['SETTING'] = os.environ['TMPDIR']\nimport late\n"
    box = sandbox(source + EVALUATE, site=SITE)
    box.learn()
    template = box.template()
    misled = template.fork().serve()
    assert misled.call(code="late.setting") == str(misled.tmp)
    assert "the last start set SETTING differently" in misled.log()
    misled.expect("learned")

    assert template.prepare() == {"type": "prepared", "modules": 1}
    child = template.fork().serve()
    assert child.call(code="[early.pid, late.setting]") == [template.pid, str(child.tmp)]
    assert child.log() == ""
    assert misled.stop() == 0


def test_such_a_variable_before_every_import_makes_the_template_unsafe(sandbox):
    box = sandbox("import os\nos.environ['SETTING'] = str(os.getpid())\nimport late" + EVALUATE, site=SITE)
    box.learn()
    box.learn()
    assert "sets SETTING differently at each start" in box.unsafe_reason()


def test_such_a_variable_after_the_imports_costs_nothing(sandbox):
    box = sandbox("import os, early\nos.environ['SETTING'] = str(os.getpid())" + EVALUATE, site=SITE)
    box.learn()
    template = box.template()
    assert template.fork().serve().call(code="early.pid") == template.pid


def test_a_variable_that_only_some_starts_set(sandbox):
    box = sandbox(
        "import os\nif os.getenv('FLAG'): os.environ['SETTING'] = 'on'\nimport late" + EVALUATE, site=SITE
    )
    box.learn()
    assert box.template().fork().serve(env={"FLAG": "1"}).call(code="late.setting") == "on"


def test_an_import_under_a_variable_that_a_call_set_is_not_recorded(sandbox):
    box = sandbox(EVALUATE, site=SITE)
    replica = box.learn()
    assert replica.call(code="os.environ.update(SETTING='call') or __import__('late').setting") == "call"
    replica.stop()
    assert box.recorded() == []


def test_a_folder_that_the_user_puts_on_the_path_is_never_preloaded(sandbox):
    source = "import sys\nsys.path.insert(0, '../volume')\nimport early, late"
    box = sandbox(source + EVALUATE, site=SITE, files={"../volume/late.py": "version = 1"})
    box.learn()
    template = box.template()
    (box.root / "volume/late.py").write_text("version = 2")
    assert template.fork().serve().call(code="[early.pid, late.version]") == [template.pid, 2]


@pytest.mark.parametrize("file", ["late.py", "vendor/late.py"])
def test_a_library_that_imports_the_users_module_makes_the_template_unsafe(sandbox, file):
    source = "import sys\nsys.path.insert(0, 'vendor')\nimport late, framework"
    box = sandbox(source + EVALUATE, site={"framework.py": "import late", **SITE}, files={file: ""})
    box.learn()
    assert "a library imports late" in box.unsafe_reason()


def test_the_template_compiles_what_a_start_would(sandbox):
    source = """
import re, sys
parser = sys.modules.get("re._parser") or sys.modules["sre_parse"]
parse, parsed = parser.parse, []
parser.parse = lambda pattern, *rest: parsed.append(pattern) or parse(pattern, *rest)
compiled = []
sys.addaudithook(lambda event, details: event == "compile" and compiled.append(details[1]))
import helper
table = [re.compile(f"a{n}+", re.I) for n in range(600)]
"""
    box = sandbox(source + EVALUATE, files={"helper.py": ""})
    work = "[len(parsed), len(compiled) > 1, table[7].match('A77')[0]]"
    fresh = box.learn()
    assert fresh.call(code=work) == [600, True, "A77"]
    assert box.template().fork().serve().call(code=work) == [0, False, "A77"]
    fresh.call(code="re.compile('callers-data') and __import__('decimal').MAX_PREC")
    fresh.expect("learned")
    assert "callers-data" not in box.record.read_text()


def test_a_childs_new_objects_do_not_scatter_over_the_gaps_in_the_template(sandbox):
    library = "kept = [bytes(200) for _ in range(80_000)][::2]"
    box = sandbox("import holey" + EVALUATE, site={"holey.py": library})
    among_the_old = (
        "len({id(new) >> 12 for new in [bytes(200) for _ in range(20_000)]}"
        " & {id(old) >> 12 for old in holey.kept})"
    )
    assert box.learn().call(code=among_the_old) > 1000
    assert box.template().fork().serve().call(code=among_the_old) < 100
