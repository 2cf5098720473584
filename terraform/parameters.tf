# scripts/make-template makes this file from the template's parameters.

variable "glue_database" {
  description = "The Glue database. It is the namespace of the tables in tidemark.toml."
  type        = string
  default     = "support"
  nullable    = false
}

variable "create_glue_database" {
  description = "Say \"false\" if glue_database exists already."
  type        = bool
  default     = true
  nullable    = false
}

variable "other_glue_databases" {
  description = "The other namespaces in tidemark.toml. One that is missing is made on first use."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = can(regex("^(([a-z0-9_]{1,200}(,[a-z0-9_]{1,200})*)?)$", join(",", var.other_glue_databases)))
    error_message = "It must be lower-case names."
  }
}

variable "existing_stream_arn" {
  description = "A Kinesis stream of this account and region to read. Empty to create one."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?)$", var.existing_stream_arn))
    error_message = "It must be the stream's ARN, and not its name."
  }
}

variable "other_stream_arns" {
  description = "Up to 4 more Kinesis streams of this account and region to read. To remove one, leave its place empty."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?(,(arn:[a-z-]+:kinesis:[a-z0-9-]+:[0-9]{12}:stream/[A-Za-z0-9_.-]+)?){0,3})$", join(",", var.other_stream_arns)))
    error_message = "It must be at most 4 ARNs of streams."
  }
}

variable "existing_bucket" {
  description = "A bucket of this account and region to keep the lake in. Empty to create one."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^([a-z0-9.-]{0,63})$", var.existing_bucket))
    error_message = "It must be the bucket's name, with no s3:// before it."
  }
}

variable "existing_bucket_prefix" {
  description = "The lake's folder in existing_bucket, such as \"data/tidemark\". Empty for its root."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(([A-Za-z0-9_.=-]+(/[A-Za-z0-9_.=-]+)*)?)$", var.existing_bucket_prefix))
    error_message = "It must be folders of letters, digits and _.=-, with no / at either end."
  }
}

variable "shard_count" {
  description = "Shards of a provisioned stream, or 0 for an on-demand stream."
  type        = number
  default     = 0
  nullable    = false
}

variable "stream_retention_hours" {
  description = "How long the stream keeps a record. For an existing stream, say what it has."
  type        = number
  default     = 24
  nullable    = false
}

variable "other_stream_retention_hours" {
  description = "The shortest time for which one of other_stream_arns keeps a record. It only sets an alarm's threshold."
  type        = number
  default     = 24
  nullable    = false
}

variable "starting_timestamp" {
  description = "Leaves out the records that reached a stream before this time, in seconds since 1970. Empty to read them all. It cannot be changed later."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(([1-9][0-9]{9})?)$", var.starting_timestamp))
    error_message = "It must be seconds since 1970, as `date +%s` prints them."
  }
}

variable "enhanced_fan_out" {
  description = "Give the writer a read throughput of its own on each stream, which Kinesis charges for."
  type        = bool
  default     = false
  nullable    = false
}

variable "freshness" {
  description = "The shortest freshness in tidemark.toml, rounded down to one of these. It chooses the cheapest batch window that meets it."
  type        = string
  default     = "unknown"
  nullable    = false
  validation {
    condition     = contains(["unknown", "5s", "10s", "15s", "30s", "60s", "2m", "5m", "15m"], var.freshness)
    error_message = "It must be one of unknown, 5s, 10s, 15s, 30s, 60s, 2m, 5m, 15m."
  }
}

variable "batch_window_seconds" {
  description = "How long Lambda gathers a shard's records, or -1 to go by Freshness. Keep it under half the config's freshness."
  type        = number
  default     = -1
  nullable    = false
}

variable "writer_memory_mb" {
  description = "The writer's memory. Its share of a processor grows with it, to a whole one at 1769."
  type        = number
  default     = 512
  nullable    = false
}

variable "committer_memory_mb" {
  description = "The committer's memory. It holds the metadata of every table."
  type        = number
  default     = 1024
  nullable    = false
}

variable "table_worker_memory_mb" {
  description = "The memory of each worker that commits a table, when tables are many or one is slow."
  type        = number
  default     = 2048
  nullable    = false
}

variable "reserve_committer_concurrency" {
  description = "Keep one unit of the account's Lambda concurrency for the committer."
  type        = bool
  default     = false
  nullable    = false
}

variable "search_reader_arn" {
  description = "An IAM role or user that may call the search function and read the collection, which admits only those of this account. Optional."
  type        = string
  default     = ""
  nullable    = false
}

variable "search_target" {
  description = "The generation of OpenSearch Serverless to create a collection in, an existing domain, or \"off\" for no search."
  type        = string
  default     = "nextgen"
  nullable    = false
  validation {
    condition     = contains(["nextgen", "classic", "domain", "off"], var.search_target)
    error_message = "It must be one of nextgen, classic, domain, off."
  }
}

variable "search_max_ocu" {
  description = "The most compute units that a nextgen collection may use for indexing, and again for search. It caps the bill."
  type        = number
  default     = 8
  nullable    = false
  validation {
    condition     = contains([2, 4, 8, 16, 32, 48, 64, 80, 96], var.search_max_ocu)
    error_message = "It must be one of 2, 4, 8, 16, 32, 48, 64, 80, 96."
  }
}

variable "search_domain_endpoint" {
  description = "The https:// endpoint of the domain, if search_target is \"domain\"."
  type        = string
  default     = ""
  nullable    = false
}

variable "search_domain_arn" {
  description = "The ARN of the domain, if search_target is \"domain\"."
  type        = string
  default     = ""
  nullable    = false
}

variable "glue_catalog_id" {
  description = "The id of a Glue [[catalog]] in tidemark.toml, if it has one."
  type        = string
  default     = ""
  nullable    = false
}

variable "table_bucket_arn" {
  description = "The S3 table bucket that holds the tables, if one does."
  type        = string
  default     = ""
  nullable    = false
}

variable "catalog_policy_arn" {
  description = "An IAM policy for the functions that use tables, for whatever else their catalog needs."
  type        = string
  default     = ""
  nullable    = false
}

variable "lake_formation" {
  description = "Grant the functions access to glue_database. \"registered\" also grants the lake's registered location."
  type        = string
  default     = "off"
  nullable    = false
  validation {
    condition     = contains(["off", "grants", "registered"], var.lake_formation)
    error_message = "It must be one of off, grants, registered."
  }
}

variable "documents_table" {
  description = "A table of the database for the loader to fill, such as \"documents\". Empty for no loader."
  type        = string
  default     = ""
  nullable    = false
}

variable "existing_documents_bucket" {
  description = "A bucket of this account for the loader to read. Empty to create one."
  type        = string
  default     = ""
  nullable    = false
}

variable "kms_key_arn" {
  description = "A KMS key for the stream, the buckets, the collection and the functions' variables. Empty for AWS's own keys."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+)?)$", var.kms_key_arn))
    error_message = "It must be the ARN of a key, and not of an alias."
  }
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
  nullable    = false
  validation {
    condition     = contains([1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653], var.log_retention_days)
    error_message = "It must be one of 1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653."
  }
}

variable "monitoring" {
  description = "\"all\" is metrics, alarms and a dashboard. \"alarms\" leaves out the dashboard."
  type        = string
  default     = "all"
  nullable    = false
  validation {
    condition     = contains(["all", "alarms", "off"], var.monitoring)
    error_message = "It must be one of all, alarms, off."
  }
}

variable "alarm_email" {
  description = "An address to tell of alarms. Optional."
  type        = string
  default     = ""
  nullable    = false
}

variable "alarm_topic_arn" {
  description = "An SNS topic to tell of alarms. Optional."
  type        = string
  default     = ""
  nullable    = false
}

variable "permissions_boundary_arn" {
  description = "An IAM policy to set as the permissions boundary of every role. Optional."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+)?)$", var.permissions_boundary_arn))
    error_message = "It must be the policy's ARN, and not its name."
  }
}

variable "subnet_ids" {
  description = "Private subnets to run the functions in. They need a way to AWS's services. Empty for no VPC."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = can(regex("^((subnet-[0-9a-f]+(,subnet-[0-9a-f]+){0,15})?)$", join(",", var.subnet_ids)))
    error_message = "It must be at most 16 ids of subnets."
  }
}

variable "security_group_ids" {
  description = "The functions' security groups in subnet_ids."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = can(regex("^((sg-[0-9a-f]+(,sg-[0-9a-f]+){0,4})?)$", join(",", var.security_group_ids)))
    error_message = "It must be at most 5 ids of security groups."
  }
}

variable "redaction_secret_arn" {
  description = "A secret in Secrets Manager with a long random string, needed if tidemark.toml redacts by hash. Never change it."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?)$", var.redaction_secret_arn))
    error_message = "It must be the secret's ARN, and not its name or its value."
  }
}

variable "registry_secret_arn" {
  description = "A secret in Secrets Manager with USER:PASSWORD or a bearer token, if the schema_registry in tidemark.toml needs one."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?)$", var.registry_secret_arn))
    error_message = "It must be the secret's ARN, and not its name or its value."
  }
}

variable "catalog_secret_arn" {
  description = "A secret in Secrets Manager with a REST catalog's OAuth2 client secret, or its bearer token."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^((arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+(:SecretString(:[^:{}]*){0,3})?)?)$", var.catalog_secret_arn))
    error_message = "It must be the secret's ARN, and not its name or its value."
  }
}

locals {
  parameters = {
    GlueDatabase                = var.glue_database
    CreateGlueDatabase          = var.create_glue_database
    OtherGlueDatabases          = join(",", var.other_glue_databases)
    ExistingStreamArn           = var.existing_stream_arn
    OtherStreamArns             = join(",", var.other_stream_arns)
    ExistingBucket              = var.existing_bucket
    ExistingBucketPrefix        = var.existing_bucket_prefix
    ShardCount                  = var.shard_count
    StreamRetentionHours        = var.stream_retention_hours
    OtherStreamRetentionHours   = var.other_stream_retention_hours
    StartingTimestamp           = var.starting_timestamp
    EnhancedFanOut              = var.enhanced_fan_out
    Freshness                   = var.freshness
    BatchWindowSeconds          = var.batch_window_seconds
    WriterMemoryMb              = var.writer_memory_mb
    CommitterMemoryMb           = var.committer_memory_mb
    TableWorkerMemoryMb         = var.table_worker_memory_mb
    ReserveCommitterConcurrency = var.reserve_committer_concurrency
    SearchReaderArn             = var.search_reader_arn
    SearchTarget                = var.search_target
    SearchMaxOcu                = var.search_max_ocu
    SearchDomainEndpoint        = var.search_domain_endpoint
    SearchDomainArn             = var.search_domain_arn
    GlueCatalogId               = var.glue_catalog_id
    TableBucketArn              = var.table_bucket_arn
    CatalogPolicyArn            = var.catalog_policy_arn
    LakeFormation               = var.lake_formation
    DocumentsTable              = var.documents_table
    ExistingDocumentsBucket     = var.existing_documents_bucket
    KmsKeyArn                   = var.kms_key_arn
    LogRetentionDays            = var.log_retention_days
    Monitoring                  = var.monitoring
    AlarmEmail                  = var.alarm_email
    AlarmTopicArn               = var.alarm_topic_arn
    PermissionsBoundaryArn      = var.permissions_boundary_arn
    SubnetIds                   = join(",", var.subnet_ids)
    SecurityGroupIds            = join(",", var.security_group_ids)
    RedactionSecretArn          = var.redaction_secret_arn
    RegistrySecretArn           = var.registry_secret_arn
    CatalogSecretArn            = var.catalog_secret_arn
  }
}
