package filter

import (
	"bytes"
	"cmp"
)

// maxExponentDigits keeps the arithmetic on exponents from overflowing.
const maxExponentDigits = 18

// decimal is the exact number sign × 0.digits × 10^exponent. It refers to the text that it was read from.
type decimal struct {
	sign     int    // -1, 0 or 1
	digits   []byte // from the first digit that is not zero to the last; a point among them means nothing
	exponent int64
}

// parseDecimal reads a number such as 7, -007, 1., .5 or +1.5E-3, with optional space around it.
func parseDecimal(text []byte) (decimal, bool) {
	sign, text := cutSign(bytes.TrimSpace(text))
	point := skipDigits(text, 0)
	end := point
	if end < len(text) && text[end] == '.' {
		end = skipDigits(text, end+1)
	}
	mantissa := text[:end]
	exponent, ok := parseExponent(text[end:])
	if !ok || end == 0 || string(mantissa) == "." {
		return decimal{}, false
	}
	digits := bytes.TrimLeft(mantissa, "0.")
	if len(digits) == 0 {
		return decimal{}, true
	}
	shift := point - (len(mantissa) - len(digits))
	if shift < 0 {
		shift++ // the point was trimmed too
	}
	return decimal{sign, bytes.TrimRight(digits, "0."), exponent + int64(shift)}, true
}

func parseExponent(text []byte) (int64, bool) {
	if len(text) == 0 {
		return 0, true
	}
	sign, digits := cutSign(text[1:])
	if text[0] != 'E' && text[0] != 'e' || len(digits) == 0 || skipDigits(digits, 0) < len(digits) {
		return 0, false
	}
	digits = bytes.TrimLeft(digits, "0")
	if len(digits) > maxExponentDigits {
		return 0, false
	}
	var n int64
	for _, c := range digits {
		n = n*10 + int64(c-'0')
	}
	return int64(sign) * n, true
}

func cutSign(text []byte) (int, []byte) {
	if rest, ok := bytes.CutPrefix(text, []byte("-")); ok {
		return -1, rest
	}
	return 1, bytes.TrimPrefix(text, []byte("+"))
}

// compare returns -1, 0 or 1 as d is less than, equal to or greater than e.
func (d decimal) compare(e decimal) int {
	if d.sign != e.sign {
		return cmp.Compare(d.sign, e.sign)
	}
	if d.exponent != e.exponent {
		return d.sign * cmp.Compare(d.exponent, e.exponent)
	}
	a, b := d.digits, e.digits
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] == '.':
			a = a[1:]
		case b[0] == '.':
			b = b[1:]
		case a[0] != b[0]:
			return d.sign * cmp.Compare(a[0], b[0])
		default:
			a, b = a[1:], b[1:]
		}
	}
	return d.sign * cmp.Compare(len(a), len(b))
}
