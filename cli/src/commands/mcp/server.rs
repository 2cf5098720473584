//! Speaks the protocol.

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerInfo,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::{Value, json};
use tidemark_ports::{Error, Result};

use super::process::Processes;
use super::reply::reply;
use super::tools::{self, Call};

pub struct Server {
    processes: Processes,
}

impl Server {
    pub fn new(processes: Processes) -> Self {
        Self { processes }
    }

    async fn answer(&self, request: &Value) -> Result<String> {
        let call = Call::deserialize(request).map_err(Error::config)?;
        let printed = self.processes.run(request, matches!(call, Call::Sql(_))).await?;
        reply(&call, printed)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerInfo {
        ServerInfo::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tidemark", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = ListToolsResult::with_all_items(tools::all());
        Ok(listed.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    /// A call that fails is a result, so that the agent reads why and can mend it.
    async fn call_tool(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if tools::all().iter().all(|tool| tool.name != name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {name:?}"), None));
        }
        let request = json!({ "name": name, "arguments": arguments.unwrap_or_default() });
        let answer = context.ct.run_until_cancelled(self.answer(&request)).await;
        let result = match answer.unwrap_or_else(|| Err(Error::failed("the call was cancelled"))) {
            Ok(json) => CallToolResult::success(vec![ContentBlock::text(json)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}
