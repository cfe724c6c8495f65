"""Which TeX may be handed to MathJax, the typesetter in Jupyter and in its exports.

TeX can link, load files, restyle the page and redefine commands for every other cell. A formula is therefore
typeset only if all its commands are known to draw mathematics and nothing else.
"""

from __future__ import annotations

import re

_GREEK = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa varkappa lambda mu nu xi omicron
    pi varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega digamma Gamma Delta Theta Lambda Xi Pi
    Sigma Upsilon Phi Psi Omega varGamma varDelta varTheta varLambda varXi varPi varSigma varPhi varPsi varOmega
"""
_SYMBOLS = """
    aleph beth angle measuredangle backslash bot top checkmark clubsuit diamondsuit heartsuit spadesuit complement
    dots dotsb dotsc dotsi dotsm cdots ddots ldots vdots ell emptyset varnothing exists nexists forall flat sharp
    natural hbar hslash imath jmath Im Re infty nabla neg lnot partial prime S square blacksquare Box Diamond
    lozenge surd triangle blacktriangle bigstar wp therefore because yen LaTeX TeX
"""
_OPERATORS = """
    amalg ast bigcirc bullet cap cup cdot cdotp centerdot circ circledast dagger ddagger diamond div intercal land
    lor ltimes rtimes mp pm odot ominus oplus oslash otimes boxplus boxtimes setminus smallsetminus sqcap sqcup star
    times triangleleft triangleright bigtriangleup bigtriangledown uplus vee veebar wedge wr bigcap bigcup bigodot
    bigoplus bigotimes bigsqcup biguplus bigvee bigwedge coprod int iint iiint oint prod sum limits nolimits
"""
_RELATIONS = """
    approx approxeq asymp bowtie colon cong ncong dashv doteq equiv ge geq geqq geqslant gg ggg gt gtrsim gtrless
    gtrapprox in le leq leqq leqslant lesssim lessgtr lessapprox ll lll lt mid nmid models ne neq ngeq ngtr ni nleq
    nless not notin nparallel nsim nsubseteq nsupseteq parallel perp prec preceq preccurlyeq precsim propto sim simeq
    sqsubset sqsubseteq sqsupset sqsupseteq subset subseteq subsetneq succ succeq succcurlyeq succsim supset supseteq
    supsetneq triangleq trianglelefteq vdash vDash Vdash nvdash frown smile coloneqq eqqcolon
"""
_ARROWS = """
    to gets iff implies impliedby mapsto longmapsto leadsto leftarrow rightarrow leftrightarrow Leftarrow Rightarrow
    Leftrightarrow longleftarrow longrightarrow longleftrightarrow Longleftarrow Longrightarrow Longleftrightarrow
    uparrow downarrow updownarrow Uparrow Downarrow nearrow searrow swarrow nwarrow hookleftarrow hookrightarrow
    twoheadrightarrow rightsquigarrow rightleftharpoons leftrightarrows rightleftarrows rightrightarrows nrightarrow
    nRightarrow nLeftrightarrow rightharpoonup upharpoonright xleftarrow xrightarrow
"""
_FUNCTIONS = """
    arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg lim liminf limsup ln log max
    min Pr sec sin sinh sup tan tanh mod bmod pmod operatorname mathop mathbin mathrel mathord
"""
_LAYOUT = """
    frac dfrac tfrac cfrac binom dbinom tbinom over atop choose sqrt stackrel overset underset substack overbrace
    underbrace overline underline overleftarrow overrightarrow overleftrightarrow boxed fbox cancel bcancel xcancel
    cancelto acute bar breve check dot ddot dddot grave hat widehat mathring tilde widetilde vec left right middle
    big Big bigg Bigg bigl Bigl biggl Biggl bigr Bigr biggr Biggr bigm Bigm langle rangle lbrace rbrace lbrack rbrack
    lceil rceil lfloor rfloor vert Vert lvert rvert lVert rVert bra ket braket quad qquad enspace thinspace space
    hline hdashline cr newline nonumber notag tag displaystyle textstyle scriptstyle scriptscriptstyle mathstrut ce
"""
_FONTS = """
    mathbb mathbf mathcal mathfrak mathit mathrm mathscr mathsf mathtt boldsymbol pmb bf cal it rm sf tt text textbf
    textit textrm textsf texttt textnormal mbox small large Large
"""
COMMANDS = frozenset(
    f"{_GREEK}{_SYMBOLS}{_OPERATORS}{_RELATIONS}{_ARROWS}{_FUNCTIONS}{_LAYOUT}{_FONTS}".split()
) | frozenset("\\{}|,;:!>#$%&_ \n")
ENVIRONMENT = (
    r"(?:align|alignat|eqnarray|equation|gather|multline)\*?"
    r"|aligned|alignedat|array|cases|gathered|split|subarray|(?:[pbBvV]|small)?matrix"
)
# These commands are harmless only with such arguments.
_WITH_ARGUMENT = (
    rf"\\(?:begin|end)\{{(?:{ENVIRONMENT})\}}"
    r"|\\(?:text)?color\{(?:red|green|blue|orange|purple|teal|gray|brown|magenta)\}"
    r"|\\hspace\{\d(?:\.\d+)?(?:em|ex|pt|mm|cm)\}"
)
_PIECE = re.compile(rf"{_WITH_ARGUMENT}|\\(?P<command>[a-zA-Z]+|.|\Z)|[{{}}%]", re.DOTALL)
_USUAL_MACROS = {
    "argmax": r"\operatorname*{argmax}",
    "argmin": r"\operatorname*{argmin}",
    "bm": r"\boldsymbol",
    "mathbbm": r"\mathbb",
    "mathds": r"\mathbb",
}
_MAX_DEPTH = 20


def safe_tex(tex: str) -> str | None:
    """The formula as MathJax should get it, or None if it must be shown as its source."""
    parts, done, depth = [], 0, 0
    for piece in _PIECE.finditer(tex):
        command, written = piece["command"], piece[0]
        depth += (written == "{") - (written == "}")
        if command in _USUAL_MACROS:
            written = _USUAL_MACROS[command]
        elif written == "%":  # it would begin a comment, and hide the rest of the line
            written = r"\%"
        elif not 0 <= depth <= _MAX_DEPTH or (command is not None and command not in COMMANDS):
            return None
        parts += [tex[done : piece.start()], written]
        done = piece.end()
    return None if depth else "".join(parts) + tex[done:]
