package filter

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	symbolToken           // a keyword, an operator or punctuation
	nameToken
	stringToken
	numberToken
)

type token struct {
	kind       tokenKind
	text       string // as written, but with keywords in upper case and "<>" for "!="
	start, end int    // byte offsets in the expression
}

var keywords = map[string]bool{
	"AND": true, "OR": true, "NOT": true, "IS": true, "NULL": true, "TRUE": true, "FALSE": true,
	"BETWEEN": true, "IN": true, "CONTAINS": true, "STARTSWITH": true, "ENDSWITH": true,
}

// An operator comes before those that are a prefix of it.
var operators = []string{"<>", "!=", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"}

// errorAt describes a fault at a byte offset of expr.
func errorAt(expr string, offset int, format string, args ...any) error {
	position := utf8.RuneCountInString(expr[:offset]) + 1
	return fmt.Errorf("SQL filter: position %d: %w", position, fmt.Errorf(format, args...))
}

// lex splits an expression into tokens, of which the last is an endToken.
func lex(expr string) ([]token, error) {
	var tokens []token
	for at := 0; ; {
		rest := strings.TrimLeft(expr[at:], " \t\n\r\f")
		at = len(expr) - len(rest)
		switch {
		case rest == "":
			return append(tokens, token{start: at, end: at}), nil
		case strings.HasPrefix(rest, "--"):
			if n := strings.IndexAny(rest, "\n\r"); n >= 0 {
				at += n
			} else {
				at = len(expr)
			}
		case strings.HasPrefix(rest, "/*"):
			_, after, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return nil, errorAt(expr, at, "comment %.32q is not closed", rest)
			}
			at = len(expr) - len(after)
		default:
			kind, text, err := scanToken(rest)
			if err != nil {
				return nil, errorAt(expr, at, "%w", err)
			}
			tokens = append(tokens, token{kind, text, at, at + len(text)})
			at += len(text)
		}
	}
}

// scanToken reads the token that s starts with. The text returned is as long as the text read.
func scanToken(s string) (tokenKind, string, error) {
	switch c := s[0]; {
	case c == '\'':
		text, err := scanString(s)
		return stringToken, text, err
	case isDigit(c), c == '.' && len(s) > 1 && isDigit(s[1]):
		return numberToken, scanNumber(s), nil
	case isLetter(c):
		n := 1
		for n < len(s) && (isLetter(s[n]) || isDigit(s[n])) {
			n++
		}
		if upper := strings.ToUpper(s[:n]); keywords[upper] {
			return symbolToken, upper, nil
		}
		return nameToken, s[:n], nil
	case c == '"':
		return 0, "", fmt.Errorf("unexpected %.32q; strings take single quotes", s)
	}
	for _, op := range operators {
		if strings.HasPrefix(s, op) {
			return symbolToken, strings.Replace(op, "!=", "<>", 1), nil
		}
	}
	return 0, "", fmt.Errorf("unexpected %.1q", s)
}

func scanString(s string) (string, error) {
	for n := 1; n < len(s); n++ {
		if s[n] != '\'' {
			continue
		}
		n++
		if n == len(s) || s[n] != '\'' {
			return s[:n], nil
		}
	}
	return "", fmt.Errorf("string %.32q is not closed", s)
}

// unquote returns the value of a stringToken.
func unquote(text string) string { return strings.ReplaceAll(text[1:len(text)-1], "''", "'") }

func scanNumber(s string) string {
	n := skipDigits(s, 0)
	if n < len(s) && (s[n] == 'L' || s[n] == 'l') {
		return s[:n+1]
	}
	if n < len(s) && s[n] == '.' {
		n = skipDigits(s, n+1)
	}
	if n < len(s) && (s[n] == 'E' || s[n] == 'e') {
		first := n + 1
		if first < len(s) && (s[first] == '+' || s[first] == '-') {
			first++
		}
		if end := skipDigits(s, first); end > first {
			n = end
		}
	}
	return s[:n]
}

// skipDigits returns the offset of the first byte from n on that is no digit.
func skipDigits[T string | []byte](s T, n int) int {
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == '$'
}
