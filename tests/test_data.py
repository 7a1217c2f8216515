"""Text as people save it -> ids."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
import unicodedata
import zipfile

import numpy as np
import pytest
import treebank
from helpers import ROOT, TINY, needs_mecab, read_log, story, train
from hypothesis import given
from hypothesis import strategies as st

from ptb_data import InputError, Tokenizer, batch_window, files, load_corpus, text

ACCENTED = "café が 好き\nb c\n"
MECAB = pytest.param("mecab", marks=needs_mecab)
KINDS = [MECAB if kind == "mecab" else kind for kind in text.KINDS]


@pytest.fixture
def load(tmp_path):
    def load(train, valid=None, **options):
        for split, content in {"train": train, "valid": valid or train, "test": train}.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / f"{split}.txt").write_bytes(data)
        return load_corpus(tmp_path, **options)

    return load


def tokens(loaded, split="train"):
    return [loaded.vocab.tokens[i] for i in getattr(loaded, split).ids]


def test_each_line_ends_with_eos(load):
    loaded = load("a b\nc d\n")
    assert tokens(loaded) == ["a", "b", "<eos>", "c", "d", "<eos>"]
    assert loaded.vocab.tokens == ["a", "b", "<eos>", "c", "d", "<unk>"]
    assert loaded.train.ids.dtype == np.int32


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + ACCENTED, ACCENTED.replace("\n", "\r\n"), ACCENTED.replace("\n", "\r"),
     ACCENTED.replace(" ", "\t"), ACCENTED.replace(" ", "\u3000"), ACCENTED.replace("\n", "\n \n"),
     ACCENTED[:-1], unicodedata.normalize("NFD", ACCENTED)],
    ids=["bom", "crlf", "cr", "tabs", "wide space", "empty lines", "no last newline", "nfd"],
)  # fmt: skip
def test_however_it_is_saved_the_tokens_are_the_same(saved, kind, load):
    cutting = {"tokens": kind, "layout": False}
    assert tokens(load(saved, **cutting)) == tokens(load(ACCENTED, **cutting))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("犬 と 猫\n", "shift_jis"), ("犬 と 猫\n", "utf-16"), ("a b\n", "utf-16-le")],
)
def test_another_encoding_must_be_named(content, encoding, load):
    with pytest.raises(InputError, match=r"train\.txt.*--encoding"):
        load(content.encode(encoding))
    assert load(content.encode(encoding), encoding=encoding).checksum() == load(content).checksum()


@needs_mecab
def test_unspaced_japanese(load):
    line = "犬と猫と狐が好き\n"
    with pytest.raises(InputError, match="--tokens"):
        load(line)
    assert load(line, tokens="mecab").train.ids.tolist() == [0, 1, 2, 1, 3, 4, 5, 6]
    assert tokens(load(line, tokens="char")) == [*line[:-1], "<eos>"]


def rewritten(written, kind, **cutting):
    tokenizer = Tokenizer(kind, **cutting)
    return "".join(tokenizer.join(tokenizer.stream(written)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "line",
    ["犬と猫が好き。", "the old dog", "café au lait 오늘 날씨", "Привет, naïve мир", "नमस्ते दुनिया"],
)
def test_tokens_join_into_their_text(line, kind):
    assert rewritten(line, kind) == line + "\n"


@pytest.mark.parametrize(
    "line",
    ['"Well-met," he said (twice); "don\'t go!"', "'Tis the boys' own--or so -- it's said...",
     "It cost $3.50, or 1,000% more, at 10:30.", "¿Qué? «Oui», dit-il — et _très_ vite.",
     'She said, "He said \'no\'." * * * a/b & c', "राम घर गया। वह सोया।"],
)  # fmt: skip
def test_prose_gets_its_punctuation_back(line):
    assert rewritten(line, "prose") == line + "\n"


def test_prose_has_one_form_of_each_word():
    cut = Tokenizer("prose").cut
    forms = cut('love, love. "love" (love) love! love--love; _love_')
    assert {token for token in forms if "love" in token} == {"love"}
    assert cut("“It’s mine…” ‘so’ he\u00adre") == cut("\"It's mine...\" 'so' here")
    assert cut("राम गया।")[:2] == ["राम", "गया"]


@given(st.text("ab1'\"-.,($ é！", max_size=30))
def test_prose_loses_nothing_but_spaces(line):
    assert rewritten(line, "prose").replace(" ", "").strip() == line.replace(" ", "")


@pytest.mark.parametrize("kind", ["word", "prose"])
def test_a_long_line_is_cut_as_a_short_one(kind, monkeypatch):
    line, tokenizer = 'He said, "no"  to-day.\t' * 9, Tokenizer(kind)
    expected = tokenizer.cut(line)
    monkeypatch.setattr(text, "LONG_LINE", 5)
    assert list(tokenizer.cut(line)) == expected


def test_characters_keep_their_layout(load):
    code = "def f():\n\treturn  <s>1</s> \n\n\x0c\n    pass\n" * 2
    loaded = load(code.replace("\n", "\r\n"), tokens="char")
    assert "".join(loaded.vocab.tokenizer.join(tokens(loaded))) == code


def test_the_kind_of_text_picks_the_defaults(load):
    raw, prepared = load("a b, a b, a c\n"), load("a b, a b, <unk> c\n")
    assert tokens(raw) == ["a", "b", ",", "a", "b", ",", "a", "<unk>", "<eos>"]
    assert tokens(prepared) == ["a", "b,", "a", "b,", "<unk>", "c", "<eos>"]
    assert (raw.prepared, prepared.prepared) == (False, True)
    assert tokens(load("a b, a b, a c\n", tokens="word", min_count=1))[-3:] == ["a", "c", "<eos>"]


@pytest.mark.parametrize("kind", ["word", "prose", MECAB])
def test_sentence_markers_are_no_words(kind, load):
    assert tokens(load("<s> a b </s>\n<s>b a</s>\n", tokens=kind)) == tokens(load("a b\nb a\n"))


@pytest.mark.parametrize("kind", ["char", MECAB])
@pytest.mark.parametrize(
    ("marked", "plain"),
    [("｜昼飯《ひるめし》を食べた［＃「食べた」に傍点］", "昼飯を食べた"),
     ("［＃３字下げ］吾輩《わがはい》は※［＃「言＋墟」、第4水準］《うそ》だ", "吾輩は※だ"),
     ("我读《红楼梦》", "我读《红楼梦》"), ("私は《こころ》を読む", "私は《こころ》を読む"),
     ("新闻｜他读了《红楼梦》", "新闻｜他读了《红楼梦》")],
)  # fmt: skip
def test_aozoras_readings_and_notes_go(marked, plain, kind):
    assert rewritten(marked, kind) == plain + "\n"
    assert "《" in rewritten(marked, kind, markup=True)


def test_a_publishers_header_and_footer_go_and_nothing_else():
    gutenberg = (
        "The Project Gutenberg eBook of A\nterms\n*** START OF THE PROJECT GUTENBERG EBOOK A ***\n"
        "story\n*** END OF THE PROJECT GUTENBERG EBOOK A ***\nlicence; hear about new\neBooks.\n"
    )
    assert rewritten(gutenberg + "between\n" + gutenberg, "word") == "story\nbetween\nstory\n"
    older = gutenberg.replace("The Project Gutenberg eBook of", "Project Gutenberg's")
    older = older.replace("story\n", "story\nEnd of Project Gutenberg's A\n\n")
    bare = "".join(gutenberg.splitlines(keepends=True)[2:5])
    assert rewritten(older, "word") == rewritten(bare, "word") == "story\n"
    rule = "-" * 55 + "\n"
    legend = f"{rule}【テキスト中に現れる記号について】\n説明\n{rule}"
    aozora = f"題\n{legend}本文\n底本：本\nボランティアの皆さんです。\n"
    assert rewritten(aozora * 2, "char") == "題\n本文\n" * 2


@pytest.mark.parametrize(
    ("typed", "spelled"),
    [("The company didn't lose $5 million.", "the company did n't lose $ N million"),
     ("Mr. Smith’s U.S. unit (S&P) rose 3.5%, to £1,200!",
      "mr. smith 's u.s. unit s&p rose N N to # N"),
     ('"We can\'t, won\'t and cannot," they said -- twice.',
      "we ca n't wo n't and can not they said twice"),
     ("Investors' 30-year and 1/2-year bonds; 'safe' in 1989...",
      "investors ' 30-year and 1\\/2-year bonds safe in N"),
     ("Mr Smith said 'it works', but she is ill.", "mr. smith said it works but she is ill"),
     ("IBM Corp.'s N <unk>, 1988's", "ibm corp. 's N <unk> N 's")],
)  # fmt: skip
def test_typed_text_gets_ptbs_spelling(typed, spelled):
    assert Tokenizer(ptb_spelling=True).cut(typed) == spelled.split()


def test_ptb_itself_is_already_so_spelled():
    ptb = load_corpus()
    assert ptb.vocab.tokenizer.ptb_spelling
    assert load_corpus(ptb_spelling=True).checksum() == ptb.checksum()


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed_files(module, suffix, text_file, tmp_path, monkeypatch):
    path, packed = tmp_path / f"book.txt.{suffix}", module.compress(text_file.read_bytes())
    path.write_bytes(packed)
    assert load_corpus(path).checksum() == load_corpus(text_file).checksum()
    monkeypatch.setattr(files, "MAX_BYTES", 2 * len(packed))
    with pytest.raises(InputError, match="over the limit"):
        load_corpus(path)
    path.write_bytes(packed[:20])
    with pytest.raises(InputError, match="cannot read .*book"):
        load_corpus(path)


def test_the_limit_counts_what_comes_through_a_pipe(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    out, into = os.pipe()
    os.write(into, b"a b\n" * 50)  # and it is never closed
    with pytest.raises(InputError, match="over the limit"):
        load_corpus(f"/dev/fd/{out}")


def test_a_folder_of_texts_is_one_text_in_order_of_name(tmp_path, text_file):
    lines = text_file.read_text().splitlines()
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress("\n".join(lines[100:200]).encode()))
    (tmp_path / "a.TXT").write_text("\n".join(lines[:100]))
    (tmp_path / "test.txt").write_text("\n".join(lines[200:]))
    for other in ("._a.txt", "cover.jpg"):
        (tmp_path / other).write_bytes(b"\0")
    assert load_corpus(tmp_path).checksum() == load_corpus(text_file).checksum()


def test_neither_a_files_name_nor_its_test_part_changes_its_kind(tmp_path):
    (tmp_path / "wiki.txt").write_text("a b, a b.\n\n" * 100 + "a <unk>\n")
    corpus = load_corpus(tmp_path / "wiki.txt")
    assert not corpus.prepared and corpus.vocab.tokenizer == Tokenizer("prose")


def test_wikitext_is_counted_with_its_empty_lines(tmp_path, load):
    content = " \n = Title = \n \n a <unk> . \n"
    for split in files.SPLITS:
        (tmp_path / f"wiki.{split}.tokens").write_text(content)
    assert len(load_corpus(tmp_path).valid.ids) == 10
    assert [len(load(content, **flag).valid.ids) for flag in ({}, {"layout": True})] == [8, 10]


def test_typed_punctuation_comes_off_for_a_model_like_wikitexts(load):
    vocab = load("a lobster , <unk> u.s. .\n").vocab
    assert list(vocab.cut_typed("Lobster, u.s. yak.")) == ["lobster", ",", "u.s.", "yak."]


def test_which_files_are_splits(tmp_path):
    for name in ("a.txt", "night_train.txt"):
        (tmp_path / name).touch()
    assert len(files.find_files(tmp_path)) == 1
    for split in files.SPLITS:
        (tmp_path / f"book_{split}.txt").touch()
    assert [paths[0].stem[5:] for paths in files.find_files(tmp_path)] == [*files.SPLITS]
    for split in files.SPLITS:
        (tmp_path / f"wiki.{split}.raw").touch()
    with pytest.raises(InputError, match="several corpora"):
        files.find_files(tmp_path)


def test_a_list_of_names_and_an_archive_are_told_what_to_do(tmp_path):
    (tmp_path / "names.txt").write_text("".join(f"name{k}\n" for k in range(300)))
    with pytest.raises(InputError, match="--tokens char"):
        load_corpus(tmp_path / "names.txt")
    with zipfile.ZipFile(tmp_path / "book.zip", "w") as archive:
        archive.write(tmp_path / "names.txt")
    with pytest.raises(InputError, match="unpack"):
        load_corpus(tmp_path / "book.zip")


def test_ptb_by_characters_is_a_prepared_corpus(tmp_path):
    for split in files.SPLITS:
        (tmp_path / f"ptb.char.{split}.txt").write_text("a _ < u n k > _ b .\n")
    loaded = load_corpus(tmp_path)
    assert loaded.prepared and tokens(loaded) == [*"a_<unk>_b.", "<eos>"]


@pytest.mark.parametrize("bad", [b"\xe9", b"\0"])
def test_a_bad_byte_is_named_by_its_line(bad, load, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 7)
    with pytest.raises(InputError, match=r"^line 12 of .*train\.txt") as error:
        load("é b\r\n".encode() * 11 + b"caf" + bad + b" b\n")
    assert "latin" not in str(error.value)


@given(st.text("aé犬 \r\n", max_size=20), st.integers(1, 5), st.sampled_from(["utf-8", "utf-16"]))
def test_lines_do_not_depend_on_where_blocks_end(tmp_path_factory, content, size, encoding):
    path = tmp_path_factory.getbasetemp() / "blocks.txt"
    path.write_bytes(content.encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", size)
        assert sum(files.read_batches(path, encoding), []) == content.splitlines()


@needs_mecab
@given(st.text("犬と猫。 a", min_size=1, max_size=30))
def test_mecab_loses_nothing_of_a_long_line(unit):
    line = unit * (5000 // len(unit))
    assert "".join(Tokenizer("mecab").cut(line)) == line.replace(" ", "")


def test_a_word_outside_the_training_split_is_unknown(tmp_path, load, capsys):
    known = load(story(50)).vocab.tokens
    loaded = load(story(50), valid="the yak sees a dog\n")
    assert loaded.vocab.tokens == known
    assert tokens(loaded, "valid")[:3] == ["the", "<unk>", "sees"]
    train(*TINY, "--data", tmp_path, "--epoch", 1, "--out", tmp_path / "out")
    assert "(20.00% of tokens unknown and left out)" in capsys.readouterr().out
    assert read_log(tmp_path / "out" / "log.jsonl")[0]["validation_unknown_rate"] == 0.2


def test_vocabulary_limits(load):
    content = "c a a b a b d\n"
    assert load(content, max_vocab=4).vocab.tokens == ["a", "b", "<eos>", "<unk>"]
    limited = load(content, min_count=3)
    assert limited.vocab.tokens == ["a", "<eos>", "<unk>"]
    assert limited.train.unknown.sum() == 4


def test_a_single_file_is_cut_into_contiguous_parts(tmp_path):
    (tmp_path / "all.txt").write_text("a " * 180 + "b " * 9 + "a " * 10)
    loaded = load_corpus(str(tmp_path / "all.txt"))
    assert tokens(loaded) == ["a"] * 180 and tokens(loaded, "valid") == ["<unk>"] * 9 + ["a"]
    assert tokens(loaded, "test") == ["a"] * 9 + ["<eos>"]


def test_one_line_of_50_megabytes(tmp_path):
    (tmp_path / "line.txt").write_text("abcdefghijklmnopqrstuvwx " * 2_000_000)
    assert len(load_corpus(tmp_path / "line.txt").train.ids) == 1_800_000


def test_missing_empty_and_oversized_splits(tmp_path, load, monkeypatch):
    with pytest.raises(InputError, match=r"no \.txt files"):
        load_corpus(tmp_path)
    (tmp_path / "train.txt").write_text("a b\n")
    with pytest.raises(InputError, match=r"needs valid\.txt and test\.txt"):
        load_corpus(tmp_path)
    with pytest.raises(InputError, match="valid split .* is empty"):
        load("a b\n", valid="\n \n")
    with pytest.raises(InputError, match="train split .* is empty"):
        load("", valid="a b\n")
    monkeypatch.setattr(files, "MAX_BYTES", 3)
    with pytest.raises(InputError, match="over the limit"):
        load("a b\n")


def test_ptb_written_out_is_ptb_and_a_changed_byte_is_noticed(tmp_path, monkeypatch, capsys):
    ptb = load_corpus()
    assert [len(split.ids) for split in ptb[1:4]] == [929_589, 73_760, 82_430]
    subprocess.run([sys.executable, "-m", "ptb_data", tmp_path], cwd=ROOT, check=True)
    assert load_corpus(tmp_path).checksum() == ptb.checksum() and not capsys.readouterr().err

    changed = treebank.penn["valid"].replace("a", "b", 1)
    (tmp_path / "ptb.valid.txt").write_text(changed)
    load_corpus(tmp_path)
    assert "ptb.valid.txt lacks PTB's SHA-256 checksum" in capsys.readouterr().err
    monkeypatch.setitem(treebank.penn, "valid", changed)
    with pytest.raises(InputError, match="checksum"):
        load_corpus()


@given(n=st.integers(9, 99), B=st.integers(1, 9), start=st.integers(0, 300), T=st.integers(1, 20))
def test_batches_follow_the_2015_formula(n, B, start, T):
    x, y = batch_window(np.arange(n), B, start, start + T)
    expected = [[(n // B * j + i) % n for j in range(B)] for i in range(start, start + T)]
    assert x.tolist() == expected and (y == (x + 1) % n).all()
