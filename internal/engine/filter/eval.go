package filter

import (
	"bytes"

	"github.com/pocketmq/mq/internal/format/record"
)

// truth is a value of three-valued logic, numbered so that NOT changes its sign.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// tagName is the name under which an expression sees the tag.
const tagName = "TAGS"

// row holds one message's values for the names in an expression, so that each is looked up once and
// read as a number once, however often it is mentioned.
type row struct{ cells []cell }

type cell struct {
	text             []byte // empty for NULL
	number           decimal
	parsed, isNumber bool
}

// load fills an empty row. slots gives the cell of each name.
func (r *row) load(p record.Payload, slots map[string]int) {
	for name, value := range p.EachProperty() {
		if slot, ok := slots[string(name)]; ok {
			r.cells[slot].text = value
		}
	}
	if slot, ok := slots[tagName]; ok {
		r.cells[slot].text = p.Field(record.Tag)
	}
}

// The parts of a compiled expression. A value is NULL when its second result is false.
type (
	condition   func(*row) truth
	textValue   func(*row) ([]byte, bool)
	numberValue func(*row) (decimal, bool)
)

func constant(t truth) condition { return func(*row) truth { return t } }

func constantText(text []byte) textValue { return func(*row) ([]byte, bool) { return text, true } }

func constantNumber(d decimal) numberValue { return func(*row) (decimal, bool) { return d, true } }

func propertyText(slot int) textValue {
	return func(r *row) ([]byte, bool) { return r.cells[slot].text, len(r.cells[slot].text) > 0 }
}

func propertyNumber(slot int) numberValue {
	return func(r *row) (decimal, bool) {
		c := &r.cells[slot]
		if !c.parsed {
			c.number, c.isNumber = parseDecimal(c.text)
			c.parsed = true
		}
		return c.number, c.isNumber
	}
}

func spellsTrue(text []byte) bool { return bytes.EqualFold(text, []byte("true")) }

func times(sign int, v numberValue) numberValue {
	return func(r *row) (decimal, bool) {
		d, ok := v(r)
		d.sign *= sign
		return d, ok
	}
}

func not(c condition) condition { return func(r *row) truth { return -c(r) } }

func allOf(terms ...condition) condition { return join(no, terms) }
func anyOf(terms ...condition) condition { return join(yes, terms) }

// join is decided by the first term with the decisive value. Without one, any unknown term makes it unknown.
func join(decisive truth, terms []condition) condition {
	return func(r *row) truth {
		result := -decisive
		for _, term := range terms {
			switch term(r) {
			case decisive:
				return decisive
			case unknown:
				result = unknown
			}
		}
		return result
	}
}

func isUnknown(c condition) condition { return func(r *row) truth { return truthOf(c(r) == unknown) } }

func isNull[T []byte | decimal](value func(*row) (T, bool)) condition {
	return func(r *row) truth {
		_, ok := value(r)
		return truthOf(!ok)
	}
}

func sameTruth(a, b condition) condition { return func(r *row) truth { return a(r) * b(r) } }

// satisfies is unknown for NULL, and otherwise what test says.
func satisfies(value textValue, test func([]byte) bool) condition {
	return func(r *row) truth {
		text, ok := value(r)
		if !ok {
			return unknown
		}
		return truthOf(test(text))
	}
}

// relate is unknown if either value is NULL, and otherwise what holds says.
func relate[T []byte | decimal](left, right func(*row) (T, bool), holds func(a, b T) bool) condition {
	return func(r *row) truth {
		a, okA := left(r)
		b, okB := right(r)
		if !okA || !okB {
			return unknown
		}
		return truthOf(holds(a, b))
	}
}

var orderings = map[string]func(a, b decimal) bool{
	"<":  func(a, b decimal) bool { return a.compare(b) < 0 },
	"<=": func(a, b decimal) bool { return a.compare(b) <= 0 },
	">":  func(a, b decimal) bool { return a.compare(b) > 0 },
	">=": func(a, b decimal) bool { return a.compare(b) >= 0 },
}

func sameNumber(a, b decimal) bool { return a.compare(b) == 0 }

var substringTests = map[string]func(text, part []byte) bool{
	"CONTAINS":   bytes.Contains,
	"STARTSWITH": bytes.HasPrefix,
	"ENDSWITH":   bytes.HasSuffix,
}
