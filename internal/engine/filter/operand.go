package filter

import (
	"bytes"
	"strconv"
	"strings"
)

// operand is a parsed part of an expression, in each of the ways in which it can be read. A property
// can be read in all three, anything else in one.
type operand struct {
	condition condition
	text      textValue
	number    numberValue

	literal    *decimal // the value of a number that is the same for every message
	null       bool     // the keyword NULL
	start, end int      // byte offsets in the expression
}

func (o operand) isProperty() bool { return o.text != nil && o.number != nil }

func (o operand) isNull() condition {
	switch {
	case o.text != nil:
		return isNull(o.text)
	case o.number != nil:
		return isNull(o.number)
	}
	return isUnknown(o.condition)
}

func (p *parser) property(name string) operand {
	slot, ok := p.slots[name]
	if !ok {
		slot = len(p.slots)
		p.slots[name] = slot
	}
	text := propertyText(slot)
	return operand{condition: satisfies(text, spellsTrue), text: text, number: propertyNumber(slot)}
}

// numberLiteral reads a numberToken. An integer must fit an int64, and any other number a float64.
func (p *parser) numberLiteral(t token, sign int) operand {
	text := strings.TrimRight(t.text, "Ll")
	var err error
	switch {
	case strings.ContainsAny(text, ".Ee"):
		_, err = strconv.ParseFloat(text, 64)
	case len(text) > 1 && text[0] == '0':
		p.fail(t.start, "integer %.32q has a leading zero", t.text)
	case sign < 0:
		_, err = strconv.ParseInt("-"+text, 10, 64)
	default:
		_, err = strconv.ParseInt(text, 10, 64)
	}
	d, ok := parseDecimal([]byte(text))
	if err != nil || !ok {
		p.fail(t.start, "number %.32q is out of range", t.text)
	}
	return operand{number: constantNumber(d), literal: &d}
}

func (p *parser) signed(sign int, o operand) operand {
	if o.literal == nil {
		return operand{number: times(sign, p.asNumber(o))}
	}
	d := *o.literal
	d.sign *= sign
	return operand{number: constantNumber(d), literal: &d}
}

// require fails unless ok, saying that o is not what its place calls for.
func (p *parser) require(ok bool, o operand, what string) {
	if !ok {
		p.fail(o.start, "%.32q is not %s", p.expr[o.start:o.end], what)
	}
}

func (p *parser) asCondition(o operand) condition {
	p.require(o.condition != nil, o, "a condition")
	return o.condition
}

func (p *parser) asNumber(o operand) numberValue {
	p.require(o.number != nil, o, "a number")
	return o.number
}

func (p *parser) asText(o operand) textValue {
	p.require(o.text != nil, o, "a string")
	return o.text
}

// equal compares two operands in a way in which both can be read: two properties as text.
func (p *parser) equal(a, b operand) condition {
	for _, o := range []operand{a, b} {
		p.require(!o.null, o, "comparable; use IS NULL or IS NOT NULL")
	}
	if a.isProperty() {
		a, b = b, a
	}
	switch {
	case a.text != nil:
		return relate(a.text, p.asText(b), bytes.Equal)
	case a.number != nil:
		return relate(a.number, p.asNumber(b), sameNumber)
	}
	return sameTruth(a.condition, p.asCondition(b))
}
