"""Other people's Markdown as HTML that runs nothing, fetches nothing, and cannot pass for the page's own."""

from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from gatepost.core.model.preview import web_address
from gatepost.server.pages import visible
from gatepost.server.pages.folding import join
from gatepost.server.pages.values import link_end, link_start

DEEPEST = 12


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return web_address(url) is not None


# A reference's definition is text that nobody sees, and each use of it would copy its address into the page.
_parser = _Parser("commonmark", {"html": False, "maxNesting": DEEPEST}).disable("reference")


def draw_markdown(text: str) -> list[Markup]:
    """Each paragraph, list and so on at the top level."""
    tokens = _parser.parse(text)
    if any(token.nesting > 0 and token.level >= DEEPEST - 1 for token in tokens):  # the parser drops what is deeper
        return [_code_block(text)]
    ends = [at + 1 for at, token in enumerate(tokens) if token.level == 0 and token.nesting <= 0]
    return [join(_html(tokens[start:end])) for start, end in zip([0, *ends], ends, strict=False)]


def _html(tokens: Sequence[Token]) -> Iterator[Markup]:
    links = []
    for token in tokens:
        if token.type == "link_open":
            address = web_address(str(token.attrs["href"]))
            links.append(address)
            yield link_start(address) if address else Markup("")
        elif token.type == "link_close":
            yield link_end(address) if (address := links.pop()) else Markup("")
        else:
            yield _element(token)


def _element(token: Token) -> Markup:
    match token.type:
        case "inline":
            return join(_html(token.children or []))
        case "text" | "text_special":
            return escape(visible.prose(token.content))
        case "image":
            return escape(visible.prose(f"![{token.content}]({token.attrs['src']})"))
        case "code_inline":
            return Markup("<code>{}</code>").format(visible.exact(token.content))
        case "fence" | "code_block":
            return _code_block(token.content, token.info.strip())
        case "heading_open":
            return Markup('<p class="heading">')
        case "heading_close":
            return Markup("</p>")
        case "ordered_list_open":
            return Markup('<ol start="{}">').format(token.attrs.get("start", 1))
        case _:
            return Markup("" if token.hidden else f"<{'/' if token.nesting < 0 else ''}{token.tag}>")


def _code_block(text: str, label: str = "") -> Markup:
    above = Markup('<p class="soft">{}</p>').format(visible.prose(label)) if label else Markup("")
    return above + Markup("<pre>\n{}</pre>").format(visible.source(text))
