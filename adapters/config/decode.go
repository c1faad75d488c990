package config

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/indoubt/indoubt/adapters/setting"
)

// Decode writes the section's keys over the fields of the structs that into points to. A key that none
// of them has is an error. A field's key is its toml tag or, without one, its name in snake case.
//
// The TOML library's own decoder cannot serve: variables are expanded before values are
// typed, and a section's type is known only once its kind has been read.
func (s Section) Decode(into ...any) error {
	fields := map[string]reflect.Value{}
	for _, pointer := range into {
		value := reflect.ValueOf(pointer).Elem()
		for key, field := range Fields(value.Type()) {
			fields[key] = value.FieldByIndex(field.Index)
		}
	}
	return s.eachKey(func(key string) error {
		field, known := fields[key]
		if !known {
			return s.at(key).fault("is an unknown key").Then("%s", Suggest(key, slices.Collect(maps.Keys(fields))))
		}
		return s.at(key).set(field)
	})
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// Fields returns the settings of a struct type by their keys.
func Fields(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		if tag, _, _ := strings.Cut(field.Tag.Get("toml"), ","); field.IsExported() && tag != "-" {
			fields[cmp.Or(tag, strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2")))] = field
		}
	}
	return fields
}

func (s Section) eachKey(visit func(key string) error) error {
	table, ok := s.value.(map[string]any)
	if !ok && s.value != nil {
		return s.fault("must be a table").Then("put its keys under [%s]", strings.Join(s.keys, "."))
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if err := visit(key); err != nil {
			return err
		}
	}
	return nil
}

func (s Section) set(field reflect.Value) error {
	switch pointer := field.Addr().Interface().(type) {
	case *Section:
		*pointer = s
		return s.eachKey(func(string) error { return nil })
	case *time.Duration:
		return s.unmarshal((*setting.Duration)(pointer))
	case encoding.TextUnmarshaler:
		return s.unmarshal(pointer)
	case *setting.Path:
		path, err := s.text()
		*pointer = setting.Path(Resolve(path, s.folder()))
		return err
	}
	switch field.Kind() {
	case reflect.Struct:
		return s.Decode(field.Addr().Interface())
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return s.set(field.Elem())
	case reflect.Map:
		field.Set(reflect.MakeMap(field.Type()))
		return s.eachKey(func(key string) error {
			element := reflect.New(field.Type().Elem()).Elem()
			err := s.at(key).set(element)
			field.SetMapIndex(reflect.ValueOf(key), element)
			return err
		})
	case reflect.Slice:
		return s.setList(field)
	case reflect.String:
		value, err := s.text()
		field.SetString(value)
		return err
	case reflect.Bool:
		value, ok := s.value.(bool)
		if field.SetBool(value); !ok {
			return s.fault("must be true or false, without quotes")
		}
		return nil
	case reflect.Interface:
		return s.setAny(field)
	default:
		return s.setNumber(field)
	}
}

func (s Section) text() (string, error) {
	written, ok := s.value.(string)
	if !ok {
		return "", s.fault("must be text in quotes")
	}
	return s.expand(written)
}

func (s Section) setAny(field reflect.Value) (err error) {
	if _, isText := s.value.(string); isText {
		s.value, err = s.text()
	}
	field.Set(reflect.ValueOf(s.value))
	return err
}

// unmarshal hands a bare number over as it is spelt, for settings such as a finality depth.
func (s Section) unmarshal(into encoding.TextUnmarshaler) error {
	switch s.value.(type) {
	case int64, float64:
		s.value = fmt.Sprint(s.value)
	}
	spelling, err := s.text()
	if err != nil {
		return err
	}
	if err := into.UnmarshalText([]byte(spelling)); err != nil {
		return s.Blame(err)
	}
	return nil
}

func (s Section) setList(field reflect.Value) error {
	list, ok := s.value.([]any)
	if !ok {
		return s.fault("must be a list").Then("put it in [square brackets]")
	}
	field.Set(reflect.MakeSlice(field.Type(), len(list), len(list)))
	for i, value := range list {
		if err := (Section{s.document, s.keys, value}).set(field.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// setNumber also takes a number from a variable, which TOML can only write in quotes.
func (s Section) setNumber(field reflect.Value) error {
	spelling := fmt.Sprint(s.value)
	if written, quoted := s.value.(string); quoted {
		expanded, err := s.expand(written)
		if err != nil {
			return err
		}
		if spelling = strings.TrimSpace(expanded); expanded == written {
			return s.fault("must be a number, without quotes")
		}
	}
	if field.CanFloat() {
		value, err := strconv.ParseFloat(spelling, 64)
		if field.SetFloat(value); err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
			return s.fault("must be a number that is not negative")
		}
		return nil
	}
	value, err := strconv.ParseUint(spelling, 10, field.Type().Bits()-1)
	if field.Set(reflect.ValueOf(value).Convert(field.Type())); err != nil {
		return s.fault("must be a whole number that is not negative")
	}
	return nil
}
