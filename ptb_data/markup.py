"""What publishers and toolkits put into a text that is no part of it."""

import re

# Each is matched from its first words to its last, so that no text after it can be lost.
BOILERPLATE = [
    r"The Project Gutenberg [eE]Book.{,5000}?\*\*\* ?START OF TH[^\n]*\n",
    r"\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG.{,25000}?new\seBooks\.",
    r"------{15,80}\n【テキスト中に現れる記号について】.{,3000}?\n-{20,}\n",  # Aozora's legend
    r"底本：.{,3000}?ボランティアの皆さんです。",  # and its colophon
]
AOZORA_NOTE = re.compile("［＃(?:[^［］]|［[^［］]{,200}］){,400}］")
# A reading follows a base that ｜ opens, or is kana after a word. So 《红楼梦》 is none.
AOZORA_READING = re.compile(
    r"｜([^｜《]{1,100})《[^》]{,100}》|(?<=[^\Wぁ-ゖ]|[※〕])《[ぁ-ヿ／＼″ ]{1,100}》"
)
SENTENCE_MARKER = re.compile("</?[sS]>")


def without_boilerplate(text: str) -> str:
    for pattern in BOILERPLATE:
        text = re.sub(pattern, "", text, flags=re.DOTALL)
    return text


def without_annotations(line: str) -> str:
    """｜昼飯《ひるめし》を食べた［＃「食べた」に傍点］ -> 昼飯を食べた"""
    if "［" in line or "《" in line:
        line = AOZORA_READING.sub(r"\1", AOZORA_NOTE.sub("", line))
    return line
