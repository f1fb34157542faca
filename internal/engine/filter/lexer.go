package filter

import (
	"fmt"
	"regexp"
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

// tokenPattern matches a number, a word or an operator, each in a group of its own.
var tokenPattern = regexp.MustCompile(`^(?:(\d+[Ll]|(?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)?)|([A-Za-z_$][\w$]*)|(<>|[!<>]=|[<>=(),+-]))`)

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
	if s[0] == '\'' {
		text, err := scanString(s)
		return stringToken, text, err
	}
	switch match := tokenPattern.FindStringSubmatch(s); {
	case s[0] == '"':
		return 0, "", fmt.Errorf("unexpected %.32q; strings take single quotes", s)
	case match == nil:
		return 0, "", fmt.Errorf("unexpected %.1q", s)
	case match[1] != "":
		return numberToken, match[1], nil
	case match[2] != "" && !keywords[strings.ToUpper(match[2])]:
		return nameToken, match[2], nil
	default:
		return symbolToken, strings.Replace(strings.ToUpper(match[0]), "!=", "<>", 1), nil
	}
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
