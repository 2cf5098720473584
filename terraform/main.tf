# Uploads a release's zips and your config, as `sam deploy` does, and deploys its template.

terraform {
  required_version = ">= 1.5"

  required_providers {
    archive = { source = "hashicorp/archive", version = ">= 2.4" }
    aws     = { source = "hashicorp/aws", version = ">= 5.0" }
  }
}

variable "name" {
  description = "The stack's name. It becomes part of the lake's bucket's name."
  type        = string
  default     = "tidemark"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,30}[a-z0-9]$", var.name))
    error_message = "It must be 3 to 32 lower-case letters, digits and hyphens, and begin with a letter."
  }
}

variable "config_dir" {
  description = "A folder that holds only tidemark.toml and its schema files. All of it is uploaded."
  type        = string

  validation {
    condition     = fileexists("${var.config_dir}/tidemark.toml")
    error_message = "It must be a folder with a tidemark.toml in it."
  }
}

variable "tags" {
  description = "For the stack and its resources. With search or fan-out, they cannot be changed later."
  type        = map(string)
  default     = {}
}

locals {
  release   = "${path.module}/.."
  functions = fileset(local.release, "functions/*.zip")
  s3_host   = trimprefix(aws_s3_bucket.packages.bucket_regional_domain_name, "${aws_s3_bucket.packages.bucket}.")

  # The provider takes a new template for deployed even if the update was rolled back, but it reads
  # the parameters from the stack. So one more parameter says which template that has.
  local_template = replace(file("${local.release}/template.yaml"), "\nParameters:\n", "\nParameters:\n  TemplateDigest: {Type: String}\n")

  # The template's lines that name local files, and what takes their place.
  uploaded = merge(
    { for file, object in aws_s3_object.function : "CodeUri: ${file}" => "CodeUri: {Bucket: ${object.bucket}, Key: ${object.key}, Version: '${object.version_id}'}" },
    { "ContentUri: config" = "ContentUri: {Bucket: ${aws_s3_object.config.bucket}, Key: ${aws_s3_object.config.key}, Version: '${aws_s3_object.config.version_id}'}" },
  )
  template = join("\n", [
    for line in split("\n", local.local_template) :
    try(replace(line, trimspace(line), local.uploaded[trimspace(line)]), line)
  ])
}

data "archive_file" "config" {
  type             = "zip"
  source_dir       = var.config_dir
  output_path      = "${path.root}/.terraform/tmp/${var.name}-config.zip"
  output_file_mode = "0644"
}

resource "aws_s3_bucket" "packages" {
  bucket_prefix = "${var.name}-pkg-"
  force_destroy = true
  tags          = var.tags

  lifecycle {
    precondition {
      condition     = length(local.functions) > 0
      error_message = "The module needs the zips beside it. Take it from a release's AWS archive, which scripts/dist makes."
    }
  }
}

# Earlier packages must stay, since a rollback reads them again.
resource "aws_s3_bucket_versioning" "packages" {
  bucket = aws_s3_bucket.packages.bucket

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_object" "function" {
  for_each = local.functions

  bucket      = aws_s3_bucket_versioning.packages.bucket
  key         = each.key
  source      = "${local.release}/${each.key}"
  source_hash = filemd5("${local.release}/${each.key}")
}

resource "aws_s3_object" "config" {
  bucket      = aws_s3_bucket_versioning.packages.bucket
  key         = "config.zip"
  source      = data.archive_file.config.output_path
  source_hash = data.archive_file.config.output_md5
}

# The key names the content, so that a plan shows a new template.
resource "aws_s3_object" "template" {
  bucket  = aws_s3_bucket_versioning.packages.bucket
  key     = "templates/${md5(local.template)}.yaml"
  content = local.template
}

resource "aws_cloudformation_stack" "tidemark" {
  name         = var.name
  template_url = "https://${local.s3_host}/${aws_s3_object.template.bucket}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_AUTO_EXPAND", "CAPABILITY_IAM"]
  parameters   = merge(local.parameters, { TemplateDigest = md5(local.template) })
  tags         = var.tags

  # A search collection, or the functions' network interfaces, can take most of the usual half hour.
  timeouts {
    create = "60m"
    update = "60m"
    delete = "60m"
  }
}
