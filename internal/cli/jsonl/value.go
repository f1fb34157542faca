package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// eachMember goes through an object in order. Unlike decoding it, that shows a name which is given twice.
func eachMember(object []byte, visit func(name string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return badJSON(err)
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return badJSON(err)
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return badJSON(err)
		}
		name, _ := token.(string) // the decoder takes nothing else before a value
		if err := visit(name, value); err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return badJSON(err)
	}
	if decoder.InputOffset() < int64(len(object)) {
		return errors.New("text follows the JSON object")
	}
	return nil
}

func badJSON(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("bad JSON: the object does not end on its line")
	}
	return fmt.Errorf("bad JSON: %.200w", err)
}

// textOf returns a string's text, or a number or boolean as it is written, so that no digit is lost.
func textOf(value json.RawMessage) (string, error) {
	switch value[0] {
	case '{', '[', 'n':
		return "", errors.New("it needs a string, a number, true or false")
	case '"':
		var text string
		if err := json.Unmarshal(value, &text); err != nil {
			return "", err
		}
		// The decoder puts U+FFFD in place of half of a surrogate pair.
		const replacement = "\uFFFD"
		if n := strings.Count(text, replacement); n > 0 && n > bytes.Count(value, []byte(replacement))+bytes.Count(bytes.ToLower(value), []byte(`\ufffd`)) {
			return "", errors.New("it has half of a surrogate pair, which is no character")
		}
		return text, nil
	}
	return string(value), nil
}

func bytesOf(value json.RawMessage) (decoded []byte, _ error) {
	if value[0] != '"' || json.Unmarshal(value, &decoded) != nil {
		return nil, errors.New("it needs a string in base64")
	}
	return decoded, nil
}
