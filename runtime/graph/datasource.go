package graph

// Role says whether flows may read a data source, write to it, or both.
type Role string

// The roles, by TapFlow's names.
const (
	RoleSource Role = "source"
	RoleTarget Role = "target"
	RoleBoth   Role = "source_and_target"
)

// DataSource is a named connection.
type DataSource struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	// Driver is the connector's name, such as "mysql".
	Driver   string             `json:"driver"`
	Role     Role               `json:"role"`
	Settings map[string]Setting `json:"settings"`
}
