package dkg

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// readPage decodes one job at a time, and returns the cursor of the next page if there is one.
func readPage(body io.Reader, visit func([]byte) error) (next string, err error) {
	window := &io.LimitedReader{R: body, N: maxAnswer}
	decoder := json.NewDecoder(window)
	defer func() {
		if err != nil && window.N <= 0 {
			err = fmt.Errorf("a job is larger than the limit of %d MiB", maxAnswer>>20)
		}
	}()
	if err := expect(decoder, '{'); err != nil {
		return "", err
	}
	listed, complete := false, true
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "jobs":
			listed = true
			err = readJobs(decoder, window, visit)
		case key == "nextCursor":
			err = decoder.Decode(&next)
		case key == "complete":
			err = decoder.Decode(&complete)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return "", err
		}
	}
	switch err := expect(decoder, '}'); {
	case err != nil:
		return "", err
	case !listed:
		return "", errNoList
	case !complete && next == "":
		return "", errors.New("the list is incomplete, and names no next page")
	}
	return next, nil
}

var errNoList = errors.New("it holds no list of jobs")

func readJobs(decoder *json.Decoder, window *io.LimitedReader, visit func([]byte) error) error {
	if err := expect(decoder, '['); err != nil {
		return err
	}
	var raw json.RawMessage
	for decoder.More() {
		window.N = maxAnswer
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		if err := visit(raw); err != nil {
			return err
		}
	}
	return expect(decoder, ']')
}

func expect(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	switch {
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	case err == nil && token != want:
		return errNoList
	}
	return err
}
