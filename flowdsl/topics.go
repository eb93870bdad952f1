package flowdsl

import "strings"

// Topic is the help for a function or a method.
type Topic struct {
	Name string
	// Receiver is the type that has the method, and empty for a function.
	Receiver                    string
	Signature, Summary, Example string
	Aliases                     []string
	Params                      []Param
}

// Param is the help for a parameter. Default is empty for a required one.
type Param struct {
	Name, Default, Help string
	Aliases             []string
	// Variadic says that it takes every argument that has no name.
	Variadic bool
}

// Topics lists the functions, then the methods of DataSource, Flow, Source and Sink.
func Topics() []Topic {
	topics := topicsOf("", functions())
	for _, receiver := range []builder{&dataSource{}, &flow{}, &source{}, &sink{}} {
		topics = append(topics, topicsOf(receiver.Type(), receiver.methods())...)
	}
	return topics
}

func topicsOf(receiver string, declarations []declaration) []Topic {
	topics := make([]Topic, len(declarations))
	for i, d := range declarations {
		topics[i] = Topic{Name: d.name, Receiver: receiver, Signature: d.signature(), Summary: d.summary, Example: d.example, Aliases: d.names()[1:]}
		for _, p := range d.params {
			param := Param{Name: p.name, Help: p.help, Aliases: p.aliases, Variadic: p.variadic}
			if p.fallback != nil {
				param.Default = p.fallback.String()
			}
			if p.aliases != nil {
				param.Help += ". Also spelled " + strings.Join(p.aliases, ", ")
			}
			topics[i].Params = append(topics[i].Params, param)
		}
	}
	return topics
}
