package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
)

const (
	policySetting = "cleanup.policy"
	limitSetting  = "max.message.bytes"
	ageSetting    = "retention.ms"
	sizeSetting   = "retention.bytes"
)

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

const legalNames = `at most 249 ASCII letters, digits, ".", "_" and "-"; "__" begins Kafka's own topics`

func isLegal(name string) bool {
	return legalName.MatchString(name) && name != "." && name != ".." && !strings.HasPrefix(name, "__")
}

// topic is what the cluster says of one.
type topic struct {
	table, name string
	kmsg.MetadataResponseTopic
}

// mark is empty before Kafka 2.8, whose topics have no ids.
func (t topic) mark() string {
	if t.TopicID == [16]byte{} {
		return ""
	}
	return hex.EncodeToString(t.TopicID[:])
}

// refusal is nil for the code of no error.
func refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}

func (c *conn) fault(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s topic %s: %w", action, name, c.explain(err))
}

// find wraps ErrNoTable for a missing topic.
func (c *conn) find(ctx context.Context, table string) (topic, error) {
	name := c.prefix + table
	if !isLegal(name) {
		return topic{}, connectors.WithRemedy(fmt.Errorf("%q cannot be the name of a topic", name), "name the table with %s", legalNames)
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &name}}, true
	response, err := request.RequestWith(ctx, c.admin)
	if err != nil {
		return topic{}, c.fault("describe", name, err)
	}
	for _, found := range response.Topics {
		if found.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			return topic{table, name, found}, c.fault("describe", name, refusal(found.ErrorCode, nil))
		}
	}
	return topic{}, fmt.Errorf("topic %s: %w", name, connectors.ErrNoTable)
}

// settings has a topic's own, or the brokers' where it has none.
type settings struct {
	policy string
	// isBounded means that the policy delete, if it is set, has an age or a size to go by.
	isBounded bool
	// limit is the most bytes of a batch of messages.
	limit int32
}

func (c *conn) settings(ctx context.Context, name string) (settings, error) {
	found := settings{limit: 1_000_012} // the least that Kafka has had as its default
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{policySetting, limitSetting, ageSetting, sizeSetting}},
	}
	response, err := request.RequestWith(ctx, c.admin)
	for i := 0; err == nil && i < len(response.Resources); i++ {
		resource := response.Resources[i]
		err = refusal(resource.ErrorCode, resource.ErrorMessage)
		for _, setting := range resource.Configs {
			if setting.Value != nil {
				found.set(setting.Name, *setting.Value)
			}
		}
	}
	return found, c.fault("read the settings of", name, err)
}

func (s *settings) set(name, value string) {
	switch name {
	case policySetting:
		s.policy = value
	case ageSetting, sizeSetting:
		s.isBounded = s.isBounded || !strings.HasPrefix(value, "-")
	case limitSetting:
		if limit, err := strconv.ParseInt(value, 10, 32); err == nil {
			s.limit = int32(min(limit, maxRequestBytes))
		}
	}
}

// create makes a compacted topic with the brokers' default partitions and replicas, or only tries whether it could.
// Each message of a journal has a key of its own, so compaction takes only repeats from it.
func (c *conn) create(ctx context.Context, spec connectors.TargetSpec, onlyTry bool) error {
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: c.prefix + spec.Table.Name, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: policySetting, Value: new("compact")}},
	}
	if recordsChanges(spec) {
		wanted.NumPartitions = 1
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics, request.ValidateOnly = []kmsg.CreateTopicsRequestTopic{wanted}, onlyTry
	response, err := request.RequestWith(ctx, c.admin)
	for i := 0; err == nil && i < len(response.Topics); i++ {
		err = refusal(response.Topics[i].ErrorCode, response.Topics[i].ErrorMessage)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return c.fault("create", wanted.Topic, err)
}

func recordsChanges(spec connectors.TargetSpec) bool {
	return spec.Journal && spec.Table.Key[0] == connectors.SequenceField
}

// await waits until the brokers know that a topic has been created, or deleted.
func (c *conn) await(ctx context.Context, table string, exists bool) (topic, error) {
	for range 100 {
		found, err := c.find(ctx, table)
		switch missing := errors.Is(err, connectors.ErrNoTable); {
		case missing && !exists:
			return found, nil
		case err == nil && exists, err != nil && !missing:
			return found, err
		}
		time.Sleep(50 * time.Millisecond) // find fails once ctx has ended
	}
	return topic{}, connectors.Transient(fmt.Errorf("the brokers do not agree yet on whether topic %s exists", c.prefix+table))
}

func (c *conn) CheckTarget(ctx context.Context, spec connectors.TargetSpec) connectors.Findings {
	findings := connectors.Problem(c.checkSpec(spec))
	found, err := c.find(ctx, spec.Table.Name)
	if errors.Is(err, connectors.ErrNoTable) {
		findings.Refuse(c.create(ctx, spec, true))
		if _, err := c.settings(ctx, c.prefix+spec.Table.Name); errors.Is(err, kerr.TopicAuthorizationFailed) {
			findings.Refuse(err)
		}
		return findings
	}
	if err == nil {
		err = checkRights(found, spec.Recreate)
	}
	findings.Refuse(err)
	if err != nil || spec.Recreate {
		return findings
	}
	current, err := c.settings(ctx, found.name)
	findings.Refuse(err)
	if strings.Contains(current.policy, "delete") && current.isBounded && !spec.Shared {
		findings.Refuse(connectors.WithRemedy(
			fmt.Errorf("topic %s has %s=%s, so Kafka drops its old messages, and a replay would lack rows", found.name, policySetting, current.policy),
			"set it to compact; or, if messages are meant to expire, write with shared=True"))
	}
	return findings
}

func (c *conn) checkSpec(spec connectors.TargetSpec) error {
	switch {
	case len(spec.Table.Key) == 0:
		return connectors.WithRemedy(errors.New("the rows have no key, which a message of a compacted topic needs"), "name one with pk=[...]")
	case spec.MarkDeleted:
		return connectors.WithRemedy(errors.New(`on_delete="mark" changes a stored row, and a message cannot be changed`),
			`leave it out; format="debezium" and mode="changes" both give a delete its last row`)
	case spec.Partial:
		return connectors.WithRemedy(errors.New("a message holds a whole row"), "leave out disable_filling_modified_data()")
	case spec.Journal && c.debezium:
		return connectors.WithRemedy(errors.New(`format="debezium" already describes changes, and cannot hold those of mode="history" or mode="changes"`),
			`leave out mode, or write to a data source with format="json"`)
	default:
		return nil
	}
}

// checkRights passes a topic whose broker does not list them.
func checkRights(t topic, deletes bool) error {
	needed := []kmsg.ACLOperation{kmsg.ACLOperationWrite, kmsg.ACLOperationRead, kmsg.ACLOperationDescribeConfigs}
	if deletes {
		needed = append(needed, kmsg.ACLOperationDelete)
	}
	var lacking []string
	for _, right := range needed {
		if t.AuthorizedOperations > 0 && t.AuthorizedOperations&(1<<right) == 0 {
			lacking = append(lacking, right.String())
		}
	}
	if lacking == nil {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("the user lacks %s on topic %s", strings.Join(lacking, " and "), t.name), "allow that with kafka-acls.sh --add")
}

func (c *conn) Mark(ctx context.Context, table string) (string, error) {
	found, err := c.find(ctx, table)
	return found.mark(), unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	}
	return err
}

// Drop deletes the topic.
func (c *conn) Drop(ctx context.Context, table string) error {
	found, err := c.find(ctx, table)
	if err != nil {
		return unlessMissing(err)
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{found.name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &found.name}}
	response, err := request.RequestWith(ctx, c.admin)
	for i := 0; err == nil && i < len(response.Topics); i++ {
		err = refusal(response.Topics[i].ErrorCode, response.Topics[i].ErrorMessage)
	}
	if err != nil {
		return c.fault("delete", found.name, err)
	}
	_, err = c.await(ctx, table, false)
	return err
}
