package filter

import (
	"regexp"
	"strings"
)

// listSeparator is what people put between tags instead of "||".
var listSeparator = regexp.MustCompile(`(?i)\s+or\s+|[,;\r\n]`)

// ListedTags returns the tags that a person means by a list such as "paid, shipped", "paid OR shipped" or
// `["paid", "shipped"]`.
func ListedTags(list string) (tags []string) {
	if listSeparator.MatchString(list) || strings.ContainsAny(list, `"'`) { // "[urgent]" is a tag
		list = unwrap(strings.TrimSpace(list), "[]", "()")
	}
	for _, item := range listSeparator.Split(list, -1) {
		if tag := unwrap(strings.TrimSpace(item), `""`, `''`); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

// unwrap removes one pair of brackets or quotes from around text.
func unwrap(text string, pairs ...string) string {
	for _, pair := range pairs {
		if len(text) >= 2 && text[0] == pair[0] && text[len(text)-1] == pair[1] {
			return strings.TrimSpace(text[1 : len(text)-1])
		}
	}
	return text
}

// ExpandTags adds to an expression for [Tags] the tags that it lists in another spelling, so that "a,b" becomes
// "a,b || a || b". The original stays, since it is a legal tag too. Expanding where an expression is written, and not
// where it is compiled, leaves stored filters and those of RocketMQ's clients their meaning.
func ExpandTags(expr string) string {
	if len(expr) > MaxLength {
		return expr
	}
	terms := strings.Split(expr, "||")
	named := map[string]bool{}
	for _, term := range terms {
		named[strings.TrimSpace(term)] = true
	}
	var expanded strings.Builder
	expanded.WriteString(expr)
	for _, term := range terms {
		for _, tag := range ListedTags(term) {
			if !named[tag] {
				named[tag] = true
				expanded.WriteString(" || " + tag)
			}
		}
	}
	return expanded.String()
}
