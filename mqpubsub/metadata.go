package mqpubsub

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// reservedNames are those that a broker refuses for a property.
var reservedNames = []string{
	"TAGS", "KEYS", "UNIQ_KEY", "DELAY", "TIMER_DELIVER_MS", "TRAN_MSG", "PGROUP",
	"RETRY_TOPIC", "REAL_TOPIC", "ORIGIN_MESSAGE_ID", "__SHARDINGKEY", "_SYS_MSG_PRIORITY_",
}

const escapeStart, emptyKey = "__0x", "__0x__"

var escaped = regexp.MustCompile(`__0x[0-9a-f]{1,6}__`)

// escapeKey returns the name of the property for a key, which the CDK has checked to be UTF-8.
func escapeKey(key string) string {
	if key == "" {
		return emptyKey
	}
	refused := strings.TrimSpace(key) == "" || slices.Contains(reservedNames, key)
	var name strings.Builder
	for i, r := range key {
		if i == 0 && refused || unicode.IsControl(r) || strings.HasPrefix(key[i:], escapeStart) {
			fmt.Fprintf(&name, "__%#x__", r)
		} else {
			name.WriteRune(r)
		}
	}
	return name.String()
}

func unescapeKey(name string) string {
	if name == emptyKey {
		return ""
	}
	return escaped.ReplaceAllStringFunc(name, func(match string) string {
		r, _ := strconv.ParseInt(strings.Trim(match, "_"), 0, 32) // The pattern admits only what parses.
		return string(rune(r))
	})
}

// renamed returns a copy of a map with other keys.
func renamed(m map[string]string, rename func(string) string) map[string]string {
	copied := make(map[string]string, len(m))
	for key, value := range m {
		copied[rename(key)] = value
	}
	return copied
}
