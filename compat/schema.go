package main

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	_ "github.com/pocketmq/mq/internal/rpc/wire" // registers the schema
)

func schemaFeatures() ([]string, error) {
	var s schema
	protoregistry.GlobalFiles.RangeFilesByPackage("pocketmq.v1", func(file protoreflect.FileDescriptor) bool {
		s.file(file)
		return true
	})
	return s, nil
}

// schema is the features of protobuf files. They have names beside numbers, since JSON is served too.
type schema []string

func (s *schema) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func (s *schema) file(file protoreflect.FileDescriptor) {
	s.types(file.Messages(), file.Enums())
	for service := range all(file.Services()) {
		s.add("service %s", service.FullName())
		for m := range all(service.Methods()) {
			s.add("service %s, rpc %s(%s) returns (%s)", service.FullName(), m.Name(),
				payload(m.Input(), m.IsStreamingClient()), payload(m.Output(), m.IsStreamingServer()))
			if level := m.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel(); level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN {
				s.add("service %s, rpc %s, %s", service.FullName(), m.Name(), level)
			}
		}
	}
}

func (s *schema) types(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for m := range all(messages) {
		if m.IsMapEntry() {
			continue
		}
		s.add("message %s", m.FullName())
		for f := range all(m.Fields()) {
			s.add("message %s, field %s = %d, %s%s, json %s", m.FullName(), f.Name(), f.Number(), cardinality(f), fieldType(f), f.JSONName())
		}
		s.types(m.Messages(), m.Enums())
	}
	for e := range all(enums) {
		s.add("enum %s", e.FullName())
		for v := range all(e.Values()) {
			s.add("enum %s, value %s = %d", e.FullName(), v.Name(), v.Number())
		}
	}
}

func payload(m protoreflect.MessageDescriptor, streams bool) string {
	if streams {
		return "stream " + string(m.FullName())
	}
	return string(m.FullName())
}

func cardinality(f protoreflect.FieldDescriptor) string {
	switch oneof := f.ContainingOneof(); {
	case f.IsList():
		return "repeated "
	case oneof != nil && !oneof.IsSynthetic():
		return "oneof " + string(oneof.Name()) + " "
	case f.HasPresence() && f.Message() == nil:
		return f.Cardinality().String() + " "
	}
	return ""
}

func fieldType(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "map<" + fieldType(f.MapKey()) + ", " + fieldType(f.MapValue()) + ">"
	case f.Message() != nil:
		return string(f.Message().FullName())
	case f.Enum() != nil:
		return string(f.Enum().FullName())
	}
	return f.Kind().String()
}

func all[T protoreflect.Descriptor](list interface {
	Len() int
	Get(int) T
}) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
