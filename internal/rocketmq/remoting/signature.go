package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
)

var (
	errUnsigned     = codedError{codeNoPermission, errors.New("the request is not signed; give the client an access key and its secret")}
	errBadSignature = codedError{codeNoPermission, errors.New("the access key is unknown, or the signature is wrong")}
)

// checkSigner checks what a header alone can show, if there are any credentials. A signature also covers the body.
func checkSigner(cmd *command, credentials map[string]string) error {
	switch _, known := credentials[cmd.Fields["AccessKey"]]; {
	case len(credentials) == 0:
	case cmd.Fields["Signature"] == "":
		return errUnsigned
	case !known:
		return errBadSignature
	}
	return nil
}

// checkSignature checks a whole request, if there are any credentials.
func checkSignature(cmd *command, credentials map[string]string) error {
	if len(credentials) == 0 {
		return nil
	}
	given := []byte(cmd.Fields["Signature"])
	secret, known := credentials[cmd.Fields["AccessKey"]]
	// Java's client signs its security token, and Go's does not.
	valid := hmac.Equal(given, sign(cmd, secret, "Signature")) ||
		cmd.Fields["SecurityToken"] != "" && hmac.Equal(given, sign(cmd, secret, "Signature", "SecurityToken"))
	if !valid || !known {
		return errBadSignature
	}
	return nil
}

func sign(cmd *command, secret string, unsigned ...string) []byte {
	mac := hmac.New(sha1.New, []byte(secret))
	for _, name := range slices.Sorted(maps.Keys(cmd.Fields)) {
		if !slices.Contains(unsigned, name) {
			mac.Write([]byte(cmd.Fields[name]))
		}
	}
	mac.Write(cmd.body)
	return base64.StdEncoding.AppendEncode(nil, mac.Sum(nil))
}
