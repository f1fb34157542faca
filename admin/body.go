package admin

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"unicode/utf8"
)

// How much of a body is shown: in a list, as text, and as a hex dump.
const (
	previewBytes = 160
	textBytes    = 32 << 10
	binaryBytes  = 1 << 10
)

type bodyView struct {
	Kind, Text string
	// Shown is less than Size if Text is clipped.
	Size, Shown int64
}

func isText(start []byte) bool { return utf8.Valid(start) && bytes.IndexByte(start, 0) < 0 }

func preview(body []byte) string {
	if !isText(head(body, previewBytes)) {
		return "binary, " + size(int64(len(body)))
	}
	return clip(previewBytes, string(head(body, 2*previewBytes)))
}

func viewOf(body []byte) bodyView {
	start, total := head(body, textBytes), int64(len(body))
	if !isText(start) {
		start = body[:min(len(body), binaryBytes)]
		return bodyView{"binary", hex.Dump(start), total, int64(len(start))}
	}
	if indented, ok := indent(body); ok {
		return bodyView{"JSON", visible(indented), total, total}
	}
	return bodyView{"text", visible(string(start)), total, int64(len(start))}
}

// indent declines JSON with many brackets, since indentation grows with the square of the depth.
func indent(body []byte) (string, bool) {
	if len(body) > textBytes || (bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")))*len(body) > 8<<20 {
		return "", false
	}
	var out bytes.Buffer
	err := json.Indent(&out, body, "", "  ")
	return out.String(), err == nil && out.Len() <= 4*textBytes
}

// download sends a whole body as a file, which no browser will render.
func (v *visit) download(w http.ResponseWriter) {
	if err := v.checkLeader(); err != nil {
		v.fail(w, err)
		return
	}
	r, err := v.record()
	if err == nil {
		err = v.account.Await(v.ctx, 1, len(r.Body))
	}
	if err != nil {
		v.fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.bin"`, r.ID))
	_, _ = w.Write(r.Body)
}
