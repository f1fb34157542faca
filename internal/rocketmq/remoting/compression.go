package remoting

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/errs"
)

const (
	// maxZstdWindow is that of Zstandard's levels up to 19.
	maxZstdWindow = 8 << 20
	// maxInflations is how many bodies a gateway inflates at once. A reader takes megabytes, however small its body is.
	maxInflations = 4
)

// codecs is indexed by three bits of a message's system flag. Clients from before there was a choice leave those zero.
var codecs = map[int]func(io.Reader) (io.ReadCloser, error){0: zlib.NewReader, 1: openLZ4, 2: openZstd, 3: zlib.NewReader}

func openLZ4(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(lz4.NewReader(r)), nil }

// zstdReader goes back to zstdReaders when it is closed, since its window is costly to make.
type zstdReader struct{ *zstd.Decoder }

var zstdReaders = sync.Pool{New: func() any {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)) // The options are valid.
	return &zstdReader{d}
}}

func openZstd(r io.Reader) (io.ReadCloser, error) {
	z := zstdReaders.Get().(*zstdReader)
	return z, z.Reset(r)
}

func (z *zstdReader) Close() error {
	defer zstdReaders.Put(z)
	return z.Reset(nil)
}

// inflate returns a send's plain body, for which it charges the connection.
func (c *conn) inflate(ctx context.Context, body []byte, sysFlag int) ([]byte, error) {
	if sysFlag&flagCompressed == 0 {
		return body, nil
	}
	select {
	case c.server.inflations <- struct{}{}:
		defer func() { <-c.server.inflations }()
		return inflate(body, sysFlag>>8&7, c.metered)
	case <-ctx.Done():
		return nil, quota.ErrBusy
	}
}

// inflate reads what it allocates through a meter.
func inflate(body []byte, codec int, meter func(io.Reader) io.Reader) ([]byte, error) {
	open := codecs[codec]
	if open == nil {
		return nil, errs.Invalid("compression type %d is not supported; use zlib, LZ4 or Zstandard", codec)
	}
	r, err := open(bytes.NewReader(body))
	if err == nil {
		defer r.Close()
		body, err = io.ReadAll(meter(io.LimitReader(r, maxFrame+1)))
	}
	switch {
	case errors.Is(err, quota.ErrBusy) || errors.Is(err, context.Canceled):
		return nil, err
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, fmt.Errorf("%w: the body needs a window of more than %d bytes; use a Zstandard level up to 19", errs.ErrTooLarge, maxZstdWindow)
	case err != nil:
		return nil, errs.Invalid("the compressed body cannot be read: %v", err)
	case len(body) > maxFrame:
		return nil, fmt.Errorf("%w: the body inflates to more than %d bytes", errs.ErrTooLarge, maxFrame)
	}
	return body, nil
}
