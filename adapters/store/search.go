package store

import (
	"slices"
	"strings"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/query"
)

// A job's search column holds each text that a filter can test, in lower case, after a tag of two bytes:
// tagStart, then a UTF-8 continuation byte that names the field. Valid text neither holds the first nor
// starts with the second, so one search for bytes tests "contains", "starts with" or "equals" exactly.
// The error comes last, and is always there.
const (
	tagStart = 0xff
	firstTag = 0x80
)

// tagged gives each field its tag. It is part of the Format.
var tagged = []query.Field{
	query.Text, query.ID, query.Key, query.Tenant, query.Error,
	"backend", "bundle", "uuid", "index", "digest", "tx", "wallet", "nonce", "asset", "operation", "parent",
}

func appendTagged(search []byte, field query.Field, value string) []byte {
	return append(append(search, tagStart, byte(firstTag+slices.Index(tagged, field))), strings.ToLower(value)...)
}

func appendSearch(search []byte, r *job.Record) []byte {
	search = appendTagged(search, query.ID, string(r.ID))
	search = appendTagged(search, query.Key, r.Subject.Key)
	search = appendTagged(search, query.Tenant, r.Tenant)
	search = appendTagged(search, query.Text, r.Label)
	search = appendTagged(search, query.Text, r.Subject.Target)
	if r.Blocker != nil {
		search = appendTagged(search, query.Text, string(r.Blocker.Code))
	}
	search = appendExtras(search, r.Fields)
	if r.Parent != "" {
		search = appendTagged(search, "parent", string(r.Parent))
	}
	if r.Verdict != nil {
		search = appendExtras(search, r.Verdict.Locators)
	}
	return appendTagged(search, query.Error, r.Error)
}

func appendExtras(search []byte, fields job.Fields) []byte {
	for _, f := range fields {
		if name := query.Field(f.Name); slices.Contains(query.Extras, name) {
			search = appendTagged(search, name, f.Value)
		}
	}
	return search
}
