from pathlib import Path


def test_import_says_how_it_read_the_file(bigs):
    assert "comma-separated" in bigs("import.file datasets/iris0.csv test 1 jobs/annotatedCsv.parser").stdout
    expected = {"rows": 150, "partitions": 1, "features": 4, "classes": ["-1", "1"], "class_rows": [100, 50]}
    assert bigs.json("table.show test").items() >= expected.items()
    assert "petal_width" in bigs("table.show test").stdout
    assert bigs("table.list").stdout.splitlines()[1].split()[:4] == ["test", "150", "1", "4"]


def test_options_override_the_parser_file(bigs):
    Path("a.parser").write_text("label: b\nseparator: comma\n")
    bigs("import.file - t auto a.parser --label a --set separator=semicolon", input="a;b\nx;1\ny;2\n")
    assert bigs.json("table.show t")["classes"] == ["x", "y"]


def test_existing_table_needs_replace_or_append(iris):
    assert "--replace" in iris.error("import.file datasets/iris.csv iris")
    for arguments, shape in [("--append", (300, 3)), ("5 --append", (450, 5)), ("--replace", (150, 1))]:
        iris(f"import.file datasets/iris.csv iris {arguments}")
        table = iris.json("table.show iris")
        assert (table["rows"], table["partitions"]) == shape


def test_more_partitions_than_rows_gives_fewer(bigs):
    assert "2 partitions and not 8" in bigs("import.file - t 8", input="x,y\n1,a\n2,b\n").stderr
    assert bigs.json("table.show t")["partitions"] == 2
    assert "100,000" in bigs.error("import.file datasets/iris.csv u 100001")


def test_failed_import_leaves_no_table(bigs):
    Path("short.csv").write_text("a,b,y\n1,2,0\n3,1\n")
    assert "line 3" in bigs.error("import.file short.csv t")
    assert bigs.json("table.list") == []


def test_dropping_an_output_table_drops_its_results(iris):
    iris("run jobs/sgd-logit-iris.job")
    assert iris.json("table.show datasets")["results"] == [{"job": 1, "stage": 1}, {"job": 1, "stage": 2}]
    assert "results of job 1" in iris("table.list").stdout
    iris("drop.table datasets")
    assert "dropped" in iris.error("output.download 1 1")
    assert [table["name"] for table in iris.json("table.list")] == ["iris", "test"]


def test_names_cannot_steer_the_terminal(bigs):
    Path("a.csv").write_text("[bold]x\x1b[2J,y\n1,a\x9b1m\n2,b\x07\n", encoding="utf-8")
    for command in ("import.file a.csv t", "table.show t"):
        shown = bigs(command, color=True).output
        assert r"[bold]x\x1b[2J" in shown and r"a\x9b1m" in shown
        assert not set(shown) & set("\x1b\x9b\x07")
    assert "\x1b" not in bigs("import.file a.csv u --label z", 1, color=True).output
