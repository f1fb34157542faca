package filter

import "strconv"

// parser compiles tokens by recursive descent:
//
//	or         = and {OR and}
//	and        = negation {AND negation}
//	negation   = NOT negation | equality
//	equality   = comparison {("=" | "<>") comparison | IS [NOT] NULL}
//	comparison = unary [("<" | "<=" | ">" | ">=") unary
//	           | [NOT] BETWEEN unary AND unary
//	           | [NOT] IN "(" string {"," string} ")"
//	           | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) string]
//	unary      = {"+" | "-"} ("(" or ")" | name | string | number | TRUE | FALSE | NULL)
//
// After its first error it sees only the end of the text, so every rule returns at once, and what the
// rules have built is thrown away.
type parser struct {
	expr   string
	tokens []token // those not yet taken, up to the endToken
	end    int     // where the last token taken ends
	depth  int
	slots  map[string]int
	err    error
}

func (p *parser) or() operand { return p.chain("OR", p.and, anyOf) }

func (p *parser) and() operand { return p.chain("AND", p.negation, allOf) }

func (p *parser) chain(separator string, term func() operand, join func(...condition) condition) operand {
	first := term()
	if p.peek().text != separator {
		return first
	}
	terms := []condition{p.asCondition(first)}
	for p.accept(separator) {
		terms = append(terms, p.asCondition(term()))
	}
	return p.conditionFrom(first.start, join(terms...))
}

func (p *parser) negation() operand {
	start := p.peek().start
	if !p.accept("NOT") {
		return p.equality()
	}
	p.descend(start)
	c := p.asCondition(p.negation())
	p.depth--
	return p.conditionFrom(start, not(c))
}

func (p *parser) equality() operand {
	left, depth := p.comparison(), p.depth
	for chained := false; ; chained = true {
		op := p.peek()
		if !p.accept("=") && !p.accept("<>") && !p.accept("IS") {
			p.depth = depth
			return left
		}
		if chained {
			p.descend(op.start)
		}
		var c condition
		negated := op.text == "<>"
		if op.text == "IS" {
			negated = p.accept("NOT")
			p.expect("NULL")
			c = left.isNull()
		} else {
			c = p.equal(left, p.comparison())
		}
		if negated {
			c = not(c)
		}
		left = p.conditionFrom(left.start, c)
	}
}

func (p *parser) comparison() operand {
	left := p.unary()
	if holds, ok := orderings[p.peek().text]; ok {
		p.take()
		return p.conditionFrom(left.start, relate(p.asNumber(left), p.asNumber(p.unary()), holds))
	}
	negated := p.accept("NOT")
	var c condition
	switch test := substringTests[p.peek().text]; {
	case test != nil:
		p.take()
		c = relate(p.asText(left), constantText([]byte(p.stringLiteral())), test)
	case p.accept("BETWEEN"):
		c = p.between(p.asNumber(left))
	case p.accept("IN"):
		c = p.in(left)
	case negated:
		p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
	default:
		return left
	}
	if negated {
		c = not(c)
	}
	return p.conditionFrom(left.start, c)
}

func (p *parser) between(value numberValue) condition {
	low := p.unary()
	p.expect("AND")
	high := p.unary()
	if low.literal != nil && high.literal != nil && low.literal.compare(*high.literal) > 0 {
		p.fail(low.start, "range %.64q is empty; the lower bound comes first", p.expr[low.start:high.end])
	}
	atMost := orderings["<="]
	return allOf(relate(p.asNumber(low), value, atMost), relate(value, p.asNumber(high), atMost))
}

func (p *parser) in(left operand) condition {
	p.require(left.isProperty(), left, "a property name")
	p.expect("(")
	set := map[string]bool{}
	longest := 0
	for more := true; more; more = p.accept(",") {
		s := p.stringLiteral()
		set[s] = true
		longest = max(longest, len(s))
	}
	p.expect(")")
	return satisfies(left.text, func(text []byte) bool { return len(text) <= longest && set[string(text)] })
}

func (p *parser) unary() operand {
	start, sign, hasSign := p.peek().start, 1, false
	for p.peek().text == "+" || p.peek().text == "-" {
		hasSign = true
		if p.take().text == "-" {
			sign = -sign
		}
	}
	o := p.primary(sign)
	if hasSign {
		o = p.signed(sign, o)
		o.start, o.end = start, p.end
	}
	return o
}

// primary reads what follows the signs. It needs their product only to know an integer's range.
func (p *parser) primary(sign int) operand {
	var o operand
	t := p.peek()
	switch {
	case t.kind == nameToken:
		o = p.property(p.take().text)
	case t.kind == stringToken:
		o.text = constantText([]byte(p.stringLiteral()))
	case t.kind == numberToken:
		o = p.numberLiteral(p.take(), sign)
	case p.accept("TRUE"):
		o.condition = constant(yes)
	case p.accept("FALSE"):
		o.condition = constant(no)
	case p.accept("NULL"):
		o.condition, o.null = constant(unknown), true
	case p.accept("("):
		p.descend(t.start)
		o = p.or()
		p.depth--
		p.expect(")")
	default:
		p.unexpected("a name, a value or a parenthesis")
	}
	o.start, o.end = t.start, p.end
	return o
}

func (p *parser) stringLiteral() string {
	if p.peek().kind != stringToken {
		p.unexpected("a string")
		return ""
	}
	return unquote(p.take().text)
}

// conditionFrom makes an operand of a condition that reaches from start to the last token taken.
func (p *parser) conditionFrom(start int, c condition) operand {
	return operand{condition: c, start: start, end: p.end}
}

func (p *parser) descend(offset int) {
	p.depth++
	if p.depth > MaxDepth {
		p.fail(offset, "%w: nested more than %d levels deep", ErrTooLarge, MaxDepth)
	}
}

func (p *parser) peek() token { return p.tokens[0] }

// take consumes the next token, which must not be the endToken.
func (p *parser) take() token {
	t := p.peek()
	p.tokens, p.end = p.tokens[1:], t.end
	return t
}

func (p *parser) accept(symbol string) bool {
	found := p.peek().text == symbol
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.unexpected(strconv.Quote(symbol))
	}
}

func (p *parser) unexpected(want string) {
	if t := p.peek(); t.kind == endToken {
		p.fail(t.start, "expected %s, found the end", want)
	} else {
		p.fail(t.start, "expected %s, found %.32q", want, p.expr[t.start:t.end])
	}
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(p.expr, offset, format, args...)
	}
	p.tokens, p.end = p.tokens[len(p.tokens)-1:], len(p.expr)
}
