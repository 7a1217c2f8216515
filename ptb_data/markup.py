"""What publishers and toolkits put into a text that is no part of it."""

import re

# Each is matched from its first words to its last, so that no text after it can be lost.
BOILERPLATE = {  # by a word that is quicker to look for
    "END OF": r"(?:End of (?:the )?Project Gutenberg.{,300}?)?\*\*\* ?END OF TH\w+ PROJECT[^\n]*"
    r"(?:.{,25000}?new\seBooks\.)?",
    "START OF": r"(?:^(?:The )?Project Gutenberg.{,5000}?)?\*\*\* ?START OF TH\w+ PROJECT[^\n]*\n",
    "【テキスト": r"^-{20,}\n【テキスト中に現れる記号について】.{,3000}?\n-{20,}\n",  # Aozora's
    "底本：": r"^底本：.{,3000}?ボランティアの皆さんです。",
}
AOZORA_NOTE = re.compile("［＃(?:[^［］]|［[^［］]{,200}］){,400}］")
# A reading has no kanji, and follows a word or a base that ｜ opens. So 《红楼梦》 is none.
AOZORA_READING = re.compile(
    r"｜([^｜《]{1,100})《[^》一-鿿]{,100}》|(?<=[^\Wぁ-ゖ]|[※〕])《[ぁ-ヿ／＼″ ]{1,100}》"
)
SENTENCE_MARKER = re.compile("</?[sS]>")


def without_boilerplate(text: str) -> str:
    for cue, pattern in BOILERPLATE.items():
        if cue in text:
            text = re.sub(pattern, "", text, flags=re.DOTALL | re.MULTILINE)
    return text


def without_annotations(line: str) -> str:
    """｜昼飯《ひるめし》を食べた［＃「食べた」に傍点］ -> 昼飯を食べた"""
    if "［" in line or "《" in line:
        line = AOZORA_READING.sub(r"\1", AOZORA_NOTE.sub("", line))
    return line
